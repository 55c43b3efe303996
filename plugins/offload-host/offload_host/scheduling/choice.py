"""The schedule that a kernel starts with."""

from offload_compiler import ir
from offload_host import cpu
from offload_host.options import Options
from offload_host.plan.profile import profile
from offload_host.plan.strategy import lanes_for
from offload_host.plan.variant import Form
from offload_host.scheduling.axes import orders_of_axes, renumbered


def forms_for(kernel: ir.Kernel, options: Options) -> list[Form]:
    """The main one, and scalar code too if the launch may turn out too narrow for vectors."""
    main = schedule_for(kernel, options.cpu, orders_of_axes(kernel)[0], options.lanes)
    may_not_fill = kernel.grid.group is None and (profile(kernel).has_loops or kernel.grid.rank > 1)
    needs_scalar = main.lanes > 1 and may_not_fill and options.lanes is None
    return [main, main._replace(lanes=1)] if needs_scalar else [main]


def schedule_for(
    kernel: ir.Kernel, level: cpu.Level, axes: tuple[int, ...], lanes: int | None = None
) -> Form:
    kernel = renumbered(kernel, axes)
    work = profile(kernel)
    mask_bits = 1 if level.has_masks else max(work.usual_type.bits, 32)
    width = lanes_for(kernel, work, Options(level, lanes))
    return Form(level, width, mask_bits, lanes is None, axes)
