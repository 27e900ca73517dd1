// Answers 503 for a second after /work, and for as long as its database is away.
const http = require("node:http");
const net = require("node:net");

let wellFrom = 0;
http
  .createServer((request, response) => {
    const answer = (isWell) => response.writeHead(isWell && Date.now() > wellFrom ? 200 : 503).end();
    if (request.url === "/work") {
      response.end();
      wellFrom = Date.now() + 1000;
    } else if (process.env.DB_PORT) {
      const database = net.connect(process.env.DB_PORT, "127.0.0.1", () => answer(database.end()));
      database.on("error", () => answer(false));
    } else {
      answer(true);
    }
  })
  .listen(process.env.PORT);
