// Serves hello-world on the listening socket on descriptor 0. Its argument is where Express is.
const express = require(process.argv[2]);
const hello = require("../functions/hello.js");

const app = express().disable("etag").disable("x-powered-by");
app.get("/hello", async (request, response) => {
  const { status, body } = await hello();
  response.status(status).send(body);
});
app.listen({ fd: 0 });
