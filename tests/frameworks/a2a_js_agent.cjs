// An @a2a-js/sdk agent whose tasks wait for a second message. Arguments: its port, its public URL, a version, skills.
const { AgentCard, Task, TaskStatusUpdateEvent } = require("@a2a-js/sdk");
const { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } = require("@a2a-js/sdk/server");
const { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } = require("@a2a-js/sdk/server/express");
const { createHash } = require("node:crypto");
const express = require("express");

const [port, url, version, ...skills] = process.argv.slice(2);
const card = AgentCard.fromJSON({
  name: "Ferry Desk",
  description: "Books ferry crossings.",
  version,
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: skills.map((id) => ({ id, name: id, description: `Does ${id}.`, tags: [id] })),
  supportedInterfaces: [
    { url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
    { url: `${url}/rest`, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" },
  ],
});

const contexts = new Map();
function report(bus, taskId, state) {
  const update = { taskId, contextId: contexts.get(taskId), status: { state } };
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)));
}
const executor = {
  async execute({ taskId, contextId, task }, bus) {
    contexts.set(taskId, contextId);
    const begun = { id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } };
    bus.publish(AgentEvent.task(task ?? Task.fromJSON(begun)));
    report(bus, taskId, task ? "TASK_STATE_COMPLETED" : "TASK_STATE_INPUT_REQUIRED");
  },
  async cancelTask(taskId, bus) {
    report(bus, taskId, "TASK_STATE_CANCELED");
  },
};

const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .get("/.well-known/jwks.json", (_, response) => response.json({ keys: [{ kty: "OKP", kid: "push" }] }))
  .use("/rpc", jsonRpcHandler(options))
  .use("/rest", restHandler(options))
  .all("/echo", express.raw({ type: () => true, limit: "32mb" }), ({ method, url, headers, body }, response) =>
    response.json({ method, url, headers, sha256: createHash("sha256").update(body ?? "").digest("hex") }),
  )
  .listen(Number(port), "127.0.0.1");
