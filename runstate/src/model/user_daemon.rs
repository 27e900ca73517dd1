//! A daemon that a program starts on demand, and that all of its user's programs then share.

use serde::{Deserialize, Serialize};

/// How to recognise one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserDaemon {
    /// The process's name, as `ps -o comm` has it.
    pub name: String,
    /// A word that its command line must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub word: Option<String>,
    /// The options that make it a private one, if they come before its subcommand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unless: Vec<String>,
}

impl UserDaemon {
    pub(crate) fn has_arguments(&self, argv: &[Vec<u8>]) -> bool {
        let mut words = argv.iter().flat_map(|argument| argument.split(|&byte| byte == b' '));
        let options = argv.windows(2).take_while(|pair| pair.iter().any(|it| it.starts_with(b"-")));
        let mut options = options.map(|pair| &pair[1]);
        self.word.as_ref().is_none_or(|wanted| words.any(|word| word == wanted.as_bytes()))
            && !options.any(|option| self.unless.iter().any(|it| option.starts_with(it.as_bytes())))
    }
}
