"""A FastMCP 2 server with a transformed tool, whose `required` list comes from a set."""

# These packages are in this folder's virtual environment, which mypy does not read.
from fastmcp import FastMCP  # type: ignore[import-not-found]
from fastmcp.tools.tool_transform import ArgTransform, Tool  # type: ignore[import-not-found]


def quote(src: str, dst: str, kilograms: int, days: int) -> str:
    """Quote the price of a parcel."""
    return f"{src} to {dst} in {days} days: {4 * kilograms} EUR"


renamed = {"src": ArgTransform(name="origin"), "dst": ArgTransform(name="destination")}
server = FastMCP("shipping")
server.add_tool(Tool.from_tool(Tool.from_function(quote), transform_args=renamed))
server.run(show_banner=False)
