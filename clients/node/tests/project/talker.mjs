// Prints 100 healthy lines for each request. The worker has one error among them.
import { createServer } from "node:http";

const name = process.argv[2];
createServer((_, response) => {
  for (let job = 0; job < 100; job++) {
    if (name === "worker" && job === 50) console.log(new TypeError("the order has no price"));
    console.log(`${name} did job ${job}`);
  }
  response.end();
}).listen(process.env.PORT, "127.0.0.1");
