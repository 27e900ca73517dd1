// Prints each request's path. /exit makes it die, and /close makes it stop listening.
import { createServer } from "node:http";

const server = createServer((request, response) => {
  console.log(`got ${decodeURIComponent(request.url)}`);
  if (request.url === "/close") server.close();
  response.setHeader("connection", "close");
  response.setHeader("edition", "first");
  response.end(String(process.pid), () => request.url === "/exit" && process.exit(3));
}).listen(process.env.PORT, "127.0.0.1", () => console.log(`listening as ${process.env.WHO ?? "nobody"}`));
process.on("SIGHUP", () => console.log("reloaded"));
setInterval(() => {}, 60_000);
