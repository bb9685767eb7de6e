// Loads a trace in Perfetto's WebAssembly engine and answers queries about it.
//
// Usage: node perfetto_engine.js BUNDLE_DIR < {"trace": PATH, "queries": [SQL, ...]}
// The last line printed is JSON that holds the engine's protobuf answers, in hex.
"use strict";
const { readFileSync } = require("node:fs");
const { basename, join } = require("node:path");

const folder = process.argv[2];
const request = JSON.parse(readFileSync(0, "utf8"));

// The engine is built for a web worker: lend it the little that it uses of one.
Object.assign(globalThis, {
  self: globalThis,
  location: { href: "file:///" },
  WorkerGlobalScope: function () {},
  importScripts() {},
  XMLHttpRequest: function () {
    this.open = (_, url) => (this.file = join(folder, basename(url)));
    this.send = () => (this.response = readFileSync(this.file));
  },
  fetch: () => Promise.reject(new Error("no network")),
});
// With `process` in sight it would take itself for a Node build.
new Function("process", readFileSync(join(folder, "engine_bundle.js"), "utf8"))();

const number = (n) => (n < 128 ? [n] : [128 + (n % 128), ...number(Math.floor(n / 128))]);
const message = (tag, ...parts) => {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from([...number(tag * 8 + 2), ...number(body.length)]), body]);
};

let received = [];
const channel = { postMessage: (bytes) => received.push(Buffer.from(bytes)) };
self.onmessage({ data: channel });

let calls = 0;
function rpc(method, argument = []) {
  received = [];
  channel.onmessage({ data: message(1, [8, ...number(calls++), 16, method], argument) });
  return Buffer.concat(received).toString("hex");
}

setImmediate(() => {
  const trace = readFileSync(request.trace);
  const piece = 8 << 20;
  const answers = [];
  for (let at = 0; at < trace.length; at += piece) {
    answers.push(rpc(1, message(101, trace.subarray(at, at + piece))));
  }
  const loaded = answers.join("") + rpc(2);
  const results = request.queries.map((sql) => rpc(3, message(103, message(1, sql))));
  process.stdout.write(`${JSON.stringify({ loaded, results })}\n`);
});
