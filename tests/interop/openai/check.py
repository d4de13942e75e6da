"""OpenAI's client against `clawcrew serve`, whose agents run on a small scripted model."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai

PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
calls = []


def delta_for(request):
    """What the model says, or None if it refuses the request."""
    last = request["messages"][-1]["content"]
    last = last if isinstance(last, str) else json.dumps(last)
    if request["model"] == "worker":
        time.sleep(12 if "slowly" in last else 0)
        return {"content": "4"}
    if last.startswith("[Results]"):
        return {"content": "答案是 4."}
    if last.startswith("Add"):
        arguments = json.dumps({"agentId": "worker", "task": last})
        function = {"name": "sessions_spawn", "arguments": arguments}
        call = {"index": 0, "id": "c1", "type": "function", "function": function}
        return {"content": "Let me ask.", "tool_calls": [call]}
    if last.startswith("Fail"):
        return None
    return {"content": f"{len(request['messages']) - 1} messages"}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        calls.append(request)
        delta = delta_for(request)
        if delta is None:
            error = {"error": {"message": "no such dial"}}
            self.answer(400, "application/json", json.dumps(error))
            return
        finish = "tool_calls" if "tool_calls" in delta else "stop"
        chunk = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        self.answer(200, "text/event-stream", events)

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def user(content):
    return [{"role": "user", "content": content}]


class Endpoint(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        provider = {
            "baseUrl": f"http://127.0.0.1:{model.server_port}/v1",
            "api": "openai-completions",
            "models": [{"id": "boss", "input": ["text", "image"]}, {"id": "worker"}],
        }
        agents = {
            "boss": {"model": "fake/boss", "subagents": {"allowAgents": ["worker"]}},
            "worker": {"model": "fake/worker"},
        }
        config = {
            "models": {"providers": {"fake": provider}},
            "agents": {"entries": agents},
        }
        (home / "openclaw.json").write_text(json.dumps(config))
        command = [os.environ["CLAWCREW_BIN"], "serve", "--port", "0"]
        env = {"HOME": str(home), "CLAWCREW_CONFIG": str(home / "openclaw.json")}
        service = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        cls.enterClassContext(service)
        cls.addClassCleanup(service.kill)
        lines = (re.search(r"listening on (\S+)", line) for line in service.stderr)
        url = next(filter(None, lines))[1]
        token = (home / "gateway.token").read_text().strip()
        # With this, the client checks each answer against its own types.
        cls.client = openai.OpenAI(
            base_url=f"{url}/v1", api_key=token, _strict_response_validation=True
        )

    def create(self, content, model="openclaw", **more):
        create = self.client.chat.completions.create
        return create(model=model, messages=user(content), **more)

    def test_models(self):
        self.assertIn("openclaw/worker", [it.id for it in self.client.models.list()])
        self.assertEqual(self.client.models.retrieve("openclaw/boss").object, "model")

    def test_final_answer_and_usage_of_all_the_work(self):
        completion = self.create("Add 2 and 2")
        self.assertEqual(completion.choices[0].message.content, "答案是 4.")
        self.assertEqual(completion.usage.total_tokens, 330)

    def test_keep_alives_outlast_the_read_timeout(self):
        options = {"include_usage": True}
        stream = self.create(
            "Add slowly", stream=True, stream_options=options, timeout=10
        )
        *chunks, last = stream
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        self.assertEqual(text, "答案是 4.")
        self.assertEqual(last.usage.total_tokens, 330)

    def test_stream_helper(self):
        stream = self.client.chat.completions.stream
        with stream(model="openclaw:worker", messages=user("Hello")) as events:
            choice = events.get_final_completion().choices[0]
        self.assertEqual((choice.message.content, choice.finish_reason), ("4", "stop"))

    def test_user_keeps_a_session(self):
        answers = [self.create("Hello", user="ann") for _ in range(2)]
        texts = [answer.choices[0].message.content for answer in answers]
        self.assertEqual(texts, ["1 messages", "3 messages"])

    def test_image(self):
        self.create([{"type": "image_url", "image_url": {"url": PIXEL}}])
        self.assertIn(PIXEL, json.dumps(calls[-1]))

    def test_a_failure_is_raised_and_not_retried(self):
        for stream in (False, True):
            before = len(calls)
            with self.assertRaisesRegex(openai.APIError, "no such dial"):
                list(self.create("Fail", stream=stream))
            self.assertEqual(len(calls), before + 1)

    def test_refusals_have_the_usual_types(self):
        with self.assertRaises(openai.NotFoundError):
            self.create("Hello", model="openclaw/nobody")
        with self.assertRaises(openai.BadRequestError):
            self.create("Hello", n=2)
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()


if __name__ == "__main__":
    unittest.main(verbosity=2)
