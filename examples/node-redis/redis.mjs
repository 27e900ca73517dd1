// Just enough of a redis client to spare the example an `npm install`.
import { connect } from "node:net";
import { text } from "node:stream/consumers";

const port = Number(process.env.REDIS_PORT ?? 6400);

/** Runs one command on its own connection. The reply is a string, a number or null. */
export async function redis(...words) {
  const socket = connect(port, "127.0.0.1");
  const encoded = words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`);
  socket.write(`*${words.length}\r\n${encoded.join("")}QUIT\r\n`);

  const replies = await text(socket);
  const [head] = replies.split("\r\n", 1);
  switch (head[0]) {
    case "+":
      return head.slice(1);
    case ":":
      return Number(head.slice(1));
    case "$":
      return head === "$-1" ? null : replies.slice(head.length + 2, -"\r\n+OK\r\n".length);
    default:
      throw new Error(`redis answered ${JSON.stringify(head)}`);
  }
}
