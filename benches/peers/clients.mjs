// Conversations, each `{ask(text) -> answer, close()}` on a connection of its own.

import { once } from "node:events";
import { Agent, request } from "node:http";
import { KEY } from "./team.mjs";

/** OpenAI's API, through `node:http` because `fetch` costs several times the CPU. */
export function chatCompletions(port, model, user) {
  const agent = new Agent({ keepAlive: true });
  const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
  const options = { agent, headers, host: "127.0.0.1", port, method: "POST", path: "/v1/chat/completions" };
  const post = (body) =>
    new Promise((resolve, reject) => {
      const read = (response) => {
        let text = "";
        response.setEncoding("utf8").on("error", reject);
        response.on("data", (piece) => {
          text += piece;
        });
        response.on("end", () => (response.statusCode === 200 ? resolve(text) : reject(new Error(text))));
      };
      request(options, read).on("error", reject).end(JSON.stringify(body));
    });
  return {
    ask: async (content) =>
      JSON.parse(await post({ model, user, messages: [{ role: "user", content }] })).choices[0].message.content,
    close: () => agent.destroy(),
  };
}

/** `frame` wraps a message. `answerIn` gives the answer once the JSON frames since then hold all of it. */
export async function webSocket(WebSocket, url, { frame, answerIn }) {
  const socket = new WebSocket(url, { perMessageDeflate: false });
  let turn;
  socket.on("message", (data) => {
    turn?.frames.push(JSON.parse(data));
    try {
      const answer = turn && answerIn(turn.frames);
      if (answer !== undefined) turn.resolve(answer);
    } catch (error) {
      turn.reject(error);
    }
  });
  socket.on("error", (error) => turn?.reject(error));
  socket.on("close", () => turn?.reject(new Error("the socket closed")));
  await once(socket, "open");
  return {
    ask: (text) =>
      new Promise((resolve, reject) => {
        turn = { frames: [], resolve, reject };
        socket.send(frame(text), (error) => error && reject(error));
      }),
    close: () => socket.close(),
  };
}
