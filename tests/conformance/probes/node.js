const fs = require("node:fs");
const { buffer } = require("node:stream/consumers");
const { setTimeout } = require("node:timers/promises");

module.exports = async ({ request }) => {
  const body = request.body ?? (await buffer(request));
  switch (request.get("X-Probe")) {
    case "request":
      return { status: 200, body: `${request.method} ${request.url} ${request.get("X-Note")}` };
    case "teapot":
      return { status: 418, body: "tea", headers: { "X-Pot": "brown" } };
    case "fail":
      throw new Error("probe failed");
    case "log":
      console.error(String(body));
      break;
    case "sleep":
      console.error("asleep");
      await setTimeout(1000 * Number(body));
      console.error("awake");
      break;
    case "secret": {
      const secret = fs.readFileSync(`${process.env.FISSILE_SECRETS_DIR}/default/vault/key`);
      return { status: 200, body: `${secret} ${process.env.COLOUR}` };
    }
    case "parameter":
      return { status: 200, body: request.get("X-Fission-Params-User_id") };
    case "publish":
      await fetch(`${request.get("X-Fissile-Publish-Url")}/${body}`, {
        method: "POST",
        body: "fanned",
      });
  }
  return { status: 200, body };
};
