"""The layout of `--help`: flags in sections, and arguments without Python's types."""

from collections.abc import Mapping
from typing import Any

from typer.core import TyperArgument, TyperCommand


class SectionedCommand(TyperCommand):
    sections: Mapping[str, str] = {}
    """The parameter that opens each section, with the section's title."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [argument for argument in self.params if isinstance(argument, TyperArgument)]
        return [*(_name(one) if one.required else f"[{_name(one)}]" for one in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        listed: dict[str, list[tuple[str, str]]] = {}
        title = "Options"
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                listed.setdefault("Arguments", []).append((_name(parameter), parameter.help or ""))
            elif record := parameter.get_help_record(ctx):
                title = self.sections.get(parameter.name or "", title)
                listed.setdefault(title, []).append(record)
        for title, records in listed.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _name(argument: TyperArgument) -> str:
    return argument.metavar or f"{argument.name}".upper()
