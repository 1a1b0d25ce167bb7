// Calls an AWS Lambda handler with the event that AWS would send, and answers as AWS would.
"use strict";

const { isUtf8 } = require("node:buffer");
const { createHash, randomUUID } = require("node:crypto");
const { buffer } = require("node:stream/consumers");
const { sendText } = require("./calls");

const REGION = "local";
const ACCOUNT = "000000000000";
const BINARY_TYPE = /^(application\/octet-stream|multipart\/|image\/|audio\/|video\/)/i;
const NOT_THE_EVENTS = /^(host$|content-length$|x-fission-|x-fissile-)/;
const FAILED = "the handler listed it in batchItemFailures";

const arn = (service, resource) => `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;
const utf8 = (header) => Buffer.from(header, "latin1").toString();

function adapt(handler, timeout) {
  return async (request, response) => {
    const { headers } = request;
    const context = contextOf(headers, timeout);
    const body = await buffer(request);
    const invoke = (event) =>
      new Promise((resolve, reject) => {
        const result = handler(event, context, (error, value) =>
          error ? reject(error) : resolve(value),
        );
        if (result?.then || handler.length < 3) resolve(result);
      });
    const topic = headers["x-fission-mqtrigger-topic"];
    if (topic) {
      const Records = eventsOf(request, body).map((event) => sqsRecord(event, topic));
      const result = await invoke({ Records });
      return answerSqs(response, result, headers["x-fissile-batch-size"] && Records[0].messageId);
    }
    const isTick = headers["x-fission-timer-name"];
    const result = await invoke(isTick ? scheduledEvent(headers) : httpEvent(request, body));
    if (isTick && result == null) return response.writeHead(204).end();
    answerHttp(response, result);
  };
}

function contextOf(headers, timeout) {
  const deadline = Date.now() + timeout * 1000;
  const name = headers["x-fission-function-name"] ?? "";
  return {
    functionName: name,
    functionVersion: headers["x-fissile-function-version"] ?? "$LATEST",
    invokedFunctionArn: arn("lambda", `function:${name}`),
    memoryLimitInMB: "128",
    // A batch comes without one.
    awsRequestId: headers["x-fission-request-id"] ?? randomUUID(),
    logGroupName: `/aws/lambda/${name}`,
    logStreamName: name,
    getRemainingTimeInMillis: () => Math.max(deadline - Date.now(), 0),
  };
}

// The HTTP API's payload format 2.0.
function httpEvent({ method, url, headers: { cookie, ...headers } }, body) {
  const [ownPath, query = ""] = url.split(/\?(.*)/s);
  const clientPath = (headers["x-fission-full-url"] ?? url).split("?")[0];
  const template = utf8(headers["x-fissile-route"] ?? "");
  // Under a prefix, the handler does its own routing.
  const isPrefix = template.endsWith("/*") || clientPath.startsWith("/fission-function/");
  const path = isPrefix ? ownPath : clientPath;
  const routeKey = isPrefix ? "$default" : `${method} ${template || path}`;
  const search = new URLSearchParams(query);
  const parameters = [...template.matchAll(/\{([-\w]+)/g)]
    .map(([, name]) => [name, utf8(headers[`x-fission-params-${name.toLowerCase()}`] ?? "")])
    .filter(([, value]) => value);
  const isBase64Encoded =
    body.length > 0 && (BINARY_TYPE.test(headers["content-type"]) || !isUtf8(body));
  const host = headers.host ?? "";
  const [, day, month, year, clock] = new Date().toUTCString().split(" ");
  return {
    version: "2.0",
    routeKey,
    rawPath: path,
    rawQueryString: query,
    headers,
    ...(cookie && { cookies: cookie.split(/;\s*/) }),
    ...(query && {
      queryStringParameters: Object.fromEntries(
        [...search.keys()].map((name) => [name, search.getAll(name).join()]),
      ),
    }),
    ...(parameters.length && { pathParameters: Object.fromEntries(parameters) }),
    requestContext: {
      accountId: ACCOUNT,
      apiId: "fissile",
      domainName: host,
      domainPrefix: host.split(".")[0],
      http: {
        method,
        path,
        protocol: "HTTP/1.1",
        sourceIp: (headers["x-forwarded-for"] ?? "127.0.0.1").split(",").at(-1).trim(),
        userAgent: headers["user-agent"] ?? "",
      },
      requestId: headers["x-fission-request-id"],
      routeKey,
      stage: "$default",
      time: `${day}/${month}/${year}:${clock} +0000`,
      timeEpoch: Date.now(),
    },
    ...(body.length && { body: body.toString(isBase64Encoded ? "base64" : "utf8") }),
    isBase64Encoded,
  };
}

function answerHttp(response, result) {
  if (result?.statusCode === undefined) {
    return sendJson(response, typeof result === "string" ? result : JSON.stringify(result ?? null));
  }
  const body = result.body ?? "";
  if (typeof body !== "string") throw new TypeError('the "body" must be text; use JSON.stringify');
  response.statusCode = Number(result.statusCode);
  response.setHeader("Content-Type", "text/plain; charset=utf-8");
  for (const [name, value] of Object.entries({ ...result.headers, ...result.multiValueHeaders })) {
    if (!/^(content-length|transfer-encoding|connection)$/i.test(name))
      response.setHeader(name, value);
  }
  for (const cookie of result.cookies ?? []) response.appendHeader("Set-Cookie", cookie);
  response.end(Buffer.from(body, result.isBase64Encoded ? "base64" : "utf8"));
}

function eventsOf({ headers, rawHeaders }, body) {
  if (headers["x-fissile-batch-size"]) return JSON.parse(body);
  const pairs = rawHeaders.flatMap((name, at) =>
    at % 2 ? [] : [[name, utf8(rawHeaders[at + 1])]],
  );
  return [
    {
      id: headers["x-fission-invocation-id"],
      attempt: headers["x-fission-invocation-attempt"],
      key: utf8(headers["x-fissile-event-key"] ?? ""),
      headers: Object.fromEntries(
        pairs.filter(([name]) => !NOT_THE_EVENTS.test(name.toLowerCase())),
      ),
      data: body.toString(isUtf8(body) ? "utf8" : "base64"),
    },
  ];
}

function sqsRecord(event, topic) {
  const body = event.data ?? event.data_base64;
  const now = String(Date.now());
  const attribute = (stringValue) => ({
    stringValue,
    stringListValues: [],
    binaryListValues: [],
    dataType: "String",
  });
  return {
    messageId: event.id,
    receiptHandle: event.id,
    body,
    attributes: {
      ApproximateReceiveCount: String(event.attempt),
      SentTimestamp: now,
      SenderId: ACCOUNT,
      ApproximateFirstReceiveTimestamp: now,
      ...(event.key && { MessageGroupId: event.key }),
    },
    messageAttributes: Object.fromEntries(
      Object.entries(event.headers).map(([name, value]) => [name, attribute(value)]),
    ),
    md5OfBody: createHash("md5").update(body).digest("hex"),
    eventSource: "aws:sqs",
    eventSourceARN: arn("sqs", topic),
    awsRegion: REGION,
  };
}

// `firstOfBatch` is the id of a batch's first event, and nothing for a single event.
function answerSqs(response, result, firstOfBatch) {
  const failed = (result?.batchItemFailures ?? []).map((item) => ({
    id: item.itemIdentifier,
    error: FAILED,
  }));
  if (failed.length) {
    return firstOfBatch
      ? sendJson(response, JSON.stringify({ failed }))
      : sendText(response, 500, FAILED);
  }
  if (result == null || result.batchItemFailures !== undefined)
    return response.writeHead(204).end();
  if (firstOfBatch)
    return sendJson(response, JSON.stringify({ responses: { [firstOfBatch]: result } }));
  if (typeof result === "string") return sendText(response, 200, result);
  sendJson(response, JSON.stringify(result));
}

// EventBridge's.
function scheduledEvent(headers) {
  return {
    version: "0",
    id: headers["x-fission-request-id"],
    "detail-type": "Scheduled Event",
    source: "aws.events",
    account: ACCOUNT,
    time: headers["x-fission-timer-scheduled"],
    region: REGION,
    resources: [arn("events", `rule/${headers["x-fission-timer-name"]}`)],
    detail: {},
  };
}

function sendJson(response, text) {
  response.setHeader("Content-Type", "application/json").end(text);
}

module.exports = { adapt };
