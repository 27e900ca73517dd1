//! What must hold for any bytes on `control.sock`. Property tests and `fuzz/` both call it.

use std::io::Write;
use std::os::unix::net::UnixStream;

use super::protocol::{Body, Connection, ProtocolError, decode, encode};

/// Where a line is cut changes nothing, and what was understood can be sent on as one line. The
/// bytes must fit a socket's buffer.
pub fn check_control_protocol(bytes: &[u8]) {
    let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let decoded = decode(first_line);
    let stream = [bytes, b"\n"].concat();
    for piece_size in [stream.len(), stream.len() / 5 + 1] {
        assert_eq!(receive(&stream, piece_size).as_ref(), Some(&decoded));
    }
    if let Ok(body) = decoded {
        assert_eq!(receive(&encode(&body), 4096), Some(Ok(body)));
    }
}

fn receive(bytes: &[u8], piece_size: usize) -> Option<Result<Body, ProtocolError>> {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let mut connection = Connection::new(theirs).unwrap();
    bytes.chunks(piece_size).find_map(|piece| {
        ours.write_all(piece).unwrap();
        connection.receive().transpose()
    })
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::Signal;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::super::protocol::LINE_LIMIT;
    use super::*;
    use crate::model::{Action, Failure, Intervention, Request};

    fn body() -> impl Strategy<Value = Body> {
        let text = r#"(\PC|[\n\x00"\\]){0,8}"#;
        let action = select(vec![
            Action::Start,
            Action::Stop { kill: true },
            Action::Restart { kill: false },
            Action::Intervene(Intervention::Pause),
            Action::Intervene(Intervention::Signal(Signal::SIGHUP)),
        ]);
        prop_oneof![
            (action, vec(text, 0..3))
                .prop_map(|(action, services)| Body::Request(Request::new(action, services))),
            text.prop_map(|why| Body::Answer(Failure::refused(why).into())),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn any_body_arrives_unchanged(body in body(), piece_size in 1..100usize) {
            prop_assert_eq!(receive(&encode(&body), piece_size), Some(Ok(body)));
        }

        #[test]
        fn a_damaged_line_is_handled(body in body(), damage in vec(any::<(Index, u8)>(), 0..3)) {
            let mut line = encode(&body);
            for (place, byte) in damage {
                *place.get_mut(&mut line) = byte;
            }
            check_control_protocol(&line);
        }
    }

    #[test]
    fn a_line_is_refused_as_soon_as_it_reaches_the_limit() {
        let line = vec![b' '; LINE_LIMIT];
        assert_eq!(receive(&line[1..], 4096), None);
        assert_eq!(receive(&line, 4096), Some(Err(ProtocolError::TooLong)));
    }
}
