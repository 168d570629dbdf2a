"""The Python client gets the same answers through the guardian as without it, and can approve."""

import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters, types

from conftest import GUARDIAN, HERE

CONVERSATIONS = (HERE / "conversations.json").read_text()


def connect(scratch, command, mode, **callbacks):
    server = StdioServerParameters(
        command=command[0], args=command[1:], env=scratch.env, cwd=scratch.work
    )
    return Client(server, mode=mode, read_timeout_seconds=90, **callbacks)


async def converse(scratch, command, mode, script):
    """All that the client was told and asked."""
    seen = {"progress": [], "results": []}

    async def elicit(_, params):
        seen["elicitation"] = (params.message, params.requested_schema)
        return types.ElicitResult(action="accept", content={"name": "Teal"})

    async def sample(_, params):
        seen["sampling"] = params.messages
        poem = types.TextContent(type="text", text="Roses")
        return types.CreateMessageResult(role="assistant", model="none", content=poem)

    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=scratch.work.as_uri())])

    async def note_progress(progress, *_):
        seen["progress"].append(progress)

    callbacks = {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": list_roots,
    }
    async with connect(scratch, command, mode, **callbacks) as client:
        for name, arguments, part in script["calls"]:
            result = await client.call_tool(name, arguments, progress_callback=note_progress)
            assert part in result.model_dump_json()
            seen["results"].append(result)
        for kind in script["lists"]:
            items = getattr(await getattr(client, f"list_{kind}")(), kind)
            seen[kind] = items
        if "resource" in script:
            seen["resource"] = await client.read_resource(script["resource"])
            seen["prompt"] = await client.get_prompt(**script["prompt"])
    return seen


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("server", json.loads(CONVERSATIONS))
def test_answers_are_the_same(scratch, server, mode):
    era = "modern" if mode == "auto" else "legacy"
    filled = CONVERSATIONS.replace("$WORK", str(scratch.work)).replace("$ERA", era)
    script = json.loads(filled)[server]
    command = ["node", str(HERE / script["command"][0]), *script["command"][1:]]

    direct = asyncio.run(converse(scratch, command, mode, script))
    assert direct["progress"] == script.get("progress", [])
    assert asyncio.run(converse(scratch, [GUARDIAN, "--", *command], mode, script)) == direct
    methods = {"resource": "resources/read", "prompt": "prompts/get"}
    judged = [name for name, *_ in script["calls"]] + [methods[k] for k in methods if k in script]
    assert [call["toolName"] for call in scratch.calls()] == judged


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("approves", [True, False])
def test_the_user_decides_in_the_client(scratch, mode, approves):
    policy = scratch.write("policy.yml", "version: 1\ndefault_action: confirm\n")
    command = [GUARDIAN, "--policy", str(policy), "--", "node", str(HERE / "modern-server.mjs")]
    questions = []

    async def elicit(_, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": approves})

    async def add():
        async with connect(scratch, command, mode, elicitation_callback=elicit) as client:
            return await client.call_tool("add", {"a": 4711, "b": 1})

    result = asyncio.run(add())
    assert len(questions) == 1 and "4711" in questions[0]
    assert result.is_error != approves
    assert result.structured_content == ({"sum": 4712} if approves else None)
