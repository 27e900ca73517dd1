FROM node:22-slim
COPY vendor/neo-harness /usr/local/bin/
WORKDIR /app
COPY . .
ENTRYPOINT ["neo-harness", "run", "--"]
CMD ["npm", "test"]
