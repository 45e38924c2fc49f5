"""A Model Context Protocol (MCP) server for the LLM tools."""

import base64
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp

from scenemem.query.tools import ToolDispatcher, ToolResponse

MCP_PATH = "/mcp"


@dataclass(frozen=True, slots=True)
class McpServerConfig:
    read_timeout_s: float = 45.0  # below the 60 s after which common clients abandon a request
    max_concurrent_calls: int = 16


def create_mcp_server(dispatcher: ToolDispatcher, config: McpServerConfig = McpServerConfig()) -> Server[Any]:
    """Return an MCP server that lists and calls the tools of `dispatcher`."""
    tool_definitions = [
        types.Tool(
            name=name,
            description=tool.get_description(),
            input_schema=tool.get_input_schema(),
            # Some clients pass only the structured content to their model, which would then not see the image.
            output_schema=None if tool.returns_images else tool.get_output_schema(),
            annotations=types.ToolAnnotations(
                read_only_hint=not tool.is_write, destructive_hint=tool.is_destructive, open_world_hint=False
            ),
        )
        for name, tool in dispatcher.list_available_tools().items()
    ]
    write_tool_names = {name for name, tool in dispatcher.tool_classes.items() if tool.is_write}
    limiter = anyio.CapacityLimiter(config.max_concurrent_calls)  # the stdio transport needs the default thread pool

    async def run_tool(name: str, arguments: dict[str, Any] | None) -> ToolResponse:
        # An abandoned read continues in its thread. A write is never abandoned, since a retry would repeat it.
        with anyio.move_on_after(None if name in write_tool_names else config.read_timeout_s):
            return await anyio.to_thread.run_sync(
                dispatcher.call, name, arguments, abandon_on_cancel=name not in write_tool_names, limiter=limiter
            )
        return ToolResponse(
            f"The memory is not ready after {config.read_timeout_s:g} s: it is starting or updating its graph, and the"
            " first start downloads Neo4j and a text model. That continues in the background. Repeat this call.",
            failed=True,
        )

    async def list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tool_definitions)

    async def call_tool(_: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        response = await run_tool(call.name, call.arguments)
        content: list[types.ContentBlock] = [types.TextContent(text=response.text)]
        for jpeg in response.jpegs:
            content.append(types.ImageContent(data=base64.b64encode(jpeg).decode(), mime_type="image/jpeg"))
        if response.failed:
            return types.CallToolResult(content=content, is_error=True)
        return types.CallToolResult(content=content, structured_content=None if response.jpegs else response.data)

    return Server(
        "scenemem",
        version=version("scenemem"),
        instructions=dispatcher.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(server: Server[Any]) -> None:
    """Serve on standard input and output until the client closes the pipe."""

    async def run_server() -> None:
        async with stdio_server() as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())

    anyio.run(run_server)


def create_http_app(server: Server[Any]) -> ASGIApp:
    """Return the ASGI application of the streamable HTTP transport.

    Run it with an `AsgiServer`, which checks the token and Origin in place of the SDK's checks.
    """
    return server.streamable_http_app(
        streamable_http_path=MCP_PATH,
        stateless_http=True,
        json_response=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
