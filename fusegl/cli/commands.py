"""`fusegl inspect`, `fusegl run` and `fusegl export`."""

import io
import sys
from argparse import Namespace
from pathlib import Path

from fusegl.api.explanation import Explanation
from fusegl.api.plan import Plan
from fusegl.cli import check, outputs, targets
from fusegl.cli.calls import Call
from fusegl.cli.mistakes import Mistake, failing_to
from fusegl.cli.models import ModelTarget
from fusegl.cli.progress import Progress
from fusegl.cli.reruns import Reruns
from fusegl.report.files import REPORT_SUFFIXES
from fusegl.report.units import size
from fusegl.web import exporting

_MADE_UP = "There is no whole plan, so the function was called, with made-up values for each spec."
_NO_PROFILE = "--profile times only a whole plan. `fusegl run --check` times a live call."


def inspect(options: Namespace) -> int:
    outputs.require_writable(options.output, REPORT_SUFFIXES)
    with Progress() as progress:
        function = targets.load(options.target, options.device)
        call = Call.parse(function, options.args)
        report: Plan | Explanation | None = call.whole_plan(function)
        notes = []
        if not isinstance(report, Plan):
            progress.stage("running the function")
            filled = call.with_values(function._own_device())
            _, report = function._explained(filled.args, filled.kwargs)
            if call.has_specs:
                notes.append(_MADE_UP)
            if options.profile:
                notes.append(_NO_PROFILE)
        elif options.profile:
            progress.stage("compiling and timing the shaders")
            notes.append(str(call.with_values(report._device).to(report.profile)))
        progress.stage("writing the report")
        text = report._text(glsl=options.glsl)
        if options.output is not None:
            with failing_to(f"write {options.output}"):
                report.save(options.output)
        progress.erase()
        _show(text, *notes)
    return 0


def run(options: Namespace) -> int:
    outputs.require_savable(options.output)
    with Progress() as progress:
        function = targets.load(options.target, options.device)
        given = Call.parse(function, options.args)
        if given.has_specs and not options.check:
            raise Mistake("a spec has no values: pass a file, or add --check to run on made-up ones")
        plan = given.whole_plan(function)
        call = given.with_values(plan._device if plan else function._own_device())
        reruns = (
            Reruns(function, call, is_live=not plan and not isinstance(function, ModelTarget))
            if options.check
            else None
        )
        digests = call.digests(function)
        progress.stage("compiling and running the shaders" if plan else "running the function")
        returned, explanation = function._explained(call.args, call.kwargs)
        if returned is not None:
            results = outputs.named(returned)
        elif plan and not explanation.breaks:
            results = outputs.named(call.written_by(function, plan))
        else:
            results = outputs.named(call.changed_since(function, digests))
        sections = [outputs.summary(results)] if options.output is None else []
        if reruns:
            progress.stage(f"comparing with {check.baseline(function)}")
            sections.append(check.errors(function, explanation, reruns, call, returned))
            progress.stage("timing warm calls")
            sections.append(check.speed(function, reruns))
        if options.output is not None:
            progress.stage("saving the results")
            outputs.save(options.output, results, given.pictures)
        progress.erase()
        _show(*sections, gap="\n")
    return 0


def export(options: Namespace) -> int:
    outputs.require_writable(options.output, exporting.SUFFIXES)
    with Progress() as progress:
        function = targets.load(options.target)
        call = Call.parse(function, options.args)
        args, kwargs = call.args, call.kwargs
        if isinstance(function, ModelTarget):
            args, kwargs = (), function._inputs(args, kwargs)
            function = function._model
        files = exporting.files(
            function, Path(options.output), args, kwargs, options.precision, options.flush_to_zero
        )
        with failing_to(f"write {options.output}"):
            exporting.write(files)
        progress.erase()
        _show(*(f"{path}: {size(len(content))}" for path, content in files.items()), gap="\n")
    return 0


def _show(*sections: str, gap: str = "\n\n") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # source lines may hold what the locale can't
    if sections:
        print(gap.join(sections), flush=True)
