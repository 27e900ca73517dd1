import { redis } from "./redis.mjs";

await redis("MSET", "greeting:en", "Hello", "greeting:fr", "Bonjour");
console.log("seeded the greetings");
