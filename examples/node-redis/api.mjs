// An HTTP API on $PORT that keeps its data in redis.
import { createServer } from "node:http";
import { redis } from "./redis.mjs";

async function route({ method, url }) {
  if (url === "/health") {
    return [200, { redis: await redis("PING") }];
  }
  if (url === "/visits" && method === "POST") {
    return [200, { visits: await redis("INCR", "visits") }];
  }
  const language = url.match(/^\/greetings\/(\w+)$/)?.[1];
  const greeting = language && (await redis("GET", `greeting:${language}`));
  return greeting ? [200, { greeting }] : [404, { error: "not found" }];
}

const port = Number(process.env.PORT ?? 3000);

createServer(async (request, response) => {
  const [status, body] = await route(request).catch((error) => [503, { error: error.message }]);
  response.writeHead(status, { "Content-Type": "application/json" });
  response.end(`${JSON.stringify(body)}\n`);
}).listen(port, "127.0.0.1", () => console.log(`listening on port ${port}`));
