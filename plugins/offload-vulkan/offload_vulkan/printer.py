"""Prints a lowered module as SPIR-V for Vulkan: its functions and their control flow.

What passes along a jump goes through a variable, which every driver turns into a register.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from offload.backend import lowered, spirv_words
from offload_vulkan import abi, spirv
from offload_vulkan.assembler import Assembler
from offload_vulkan.instructions import Instructions, Interface
from offload_vulkan.spirv import Instruction, StorageClass
from offload_vulkan.structure import Break, Breakable, Enter, Give, If, Node, Take, structured


def print_module(given: lowered.Module, lacks: frozenset[str]) -> spirv.Module:
    module = Assembler()
    interface, helpers = Interface(module), [module.new() for _ in given.helpers]
    watches_loops = lowered.LONG_LOOPS in lacks
    for helper, id in zip(given.helpers, helpers, strict=True):
        (function := _Function(module, interface, helpers)).is_repeated = True
        function.print(id, *helper, watches_loops)
    for kernel in given.kernels:
        function, id = _Function(module, interface, helpers), module.new()
        shared = function.add_arrays(kernel.arrays)
        function.print(id, (), kernel.body, watches_loops)
        used = [interface.pushed, *interface.built_in.values(), *shared]
        entry = [spirv.GL_COMPUTE, id, *spirv_words.literal(kernel.name), *used]
        module.entry_points.append(Instruction("EntryPoint", entry))
    return module.finish(list(abi.notes(given.relies_on, given.constants)))


class _Open(NamedTuple):
    """A loop or a switch that is being printed."""

    reaches: frozenset[int]
    merge: int
    passed_on: dict[int, None]
    """The blocks further out that a break from it may be on its way to."""


class _Function(Instructions):
    def __init__(self, module: Assembler, interface: Interface, helpers: Sequence[int]) -> None:
        super().__init__(module, interface, helpers)
        self._variables: list[Instruction] = []
        self._results: dict[int, list[int]] = {}
        self._leaving: dict[int, int] = {}
        """For a block that is left through several breaks: the variable that says so."""
        self._entries: dict[int, int] = {}
        self._open: list[_Open] = []
        self._is_ended = False
        """Whether the current basic block has its terminator."""

    def add_arrays(self, arrays: Sequence[lowered.Array]) -> list[int]:
        """Returns those that are shared."""
        module = self.module
        for number, is_shared, element, length in arrays:
            type = module.unique("TypeArray", None, module.type(element), module.constant(length))
            made = (
                module.variable(StorageClass.Workgroup, type) if is_shared else self._variable(type)
            )
            self.ids[number] = made
        return [self.ids[array.number] for array in arrays if array.is_shared]

    def print(
        self, id: int, params: Sequence[lowered.Value], body: lowered.Block, watches_loops: bool
    ) -> None:
        module, self._returned, self._watches_loops = self.module, body.results, watches_loops
        result, types = self.result_type(body.results), [module.type(p.type) for p in params]
        self.put("Function", result, id, 0, module.unique("TypeFunction", None, result, *types))
        for param in params:
            self.ids[param.number] = self.make("FunctionParameter", param.type)
        self._label(module.new())
        start = len(self.code)
        self._nodes(structured(body))
        self._end("Unreachable")
        self.put("FunctionEnd")
        # Each flag is cleared where its block starts.
        no = module.constant(False, "bool")
        for label in sorted(self._leaving, key=self._entries.__getitem__, reverse=True):
            self.code.insert(self._entries[label], Instruction("Store", [self._leaving[label], no]))
        module.code += [*self.code[:start], *self._variables, *self.code[start:]]

    def _variable(self, type: int) -> int:
        pointer, id = self.module.pointer(StorageClass.Function, type), self.module.new()
        self._variables.append(Instruction("Variable", [pointer, id, StorageClass.Function]))
        return id

    def _declare(self, values: Sequence[lowered.Value]) -> list[int]:
        return [self._variable(self.module.type(value.type)) for value in values]

    def _assign(self, variables: Sequence[int], values: Sequence[lowered.Operand]) -> None:
        for variable, value in zip(variables, values, strict=True):
            self.put("Store", variable, self.id_of(value))

    def _fetch(self, values: Sequence[lowered.Value], variables: Sequence[int]) -> None:
        for value, variable in zip(values, variables, strict=True):
            self.ids[value.number] = self.make("Load", value.type, variable)

    def _label(self, label: int) -> None:
        self.put("Label", label)
        self._is_ended = False

    def _end(self, op: str, *operands: int) -> None:
        if not self._is_ended:
            self.put(op, *operands)
        self._is_ended = True

    def _nodes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if self._is_ended:  # after a block that nothing leaves
                return
            if isinstance(node, lowered.Instruction):
                self.instruction(node)
            elif isinstance(node, Enter):
                self._results[node.block.label] = self._declare(node.block.results)
                self._entries[node.block.label] = len(self.code)
            elif isinstance(node, Give):
                self._assign(self._results[node.label], node.values)
            elif isinstance(node, Take):
                self._fetch(node.block.results, self._results[node.block.label])
            elif isinstance(node, If):
                branches = (partial(self._nodes, each) for each in (node.then, node.otherwise))
                self._if(self.id_of(node.condition), *branches)
            elif isinstance(node, Break):
                self._break(node.label, is_first=True)
            elif isinstance(node, Breakable):
                self._breakable(node)
            else:
                self._return(list(map(self.id_of, node.values)))

    def _return(self, values: list[int]) -> None:
        if len(values) > 1:
            values = [self.make("CompositeConstruct", self.result_type(self._returned), *values)]
        self._end("ReturnValue" if values else "Return", *values)

    def _if(self, condition: int, *branches: Callable[[], None]) -> None:
        labels, merge = [self.module.new() for _ in branches], self.module.new()
        self.put("SelectionMerge", merge, 0)
        self._end("BranchConditional", condition, *[*labels, merge][:2])
        for label, branch in zip(labels, branches, strict=True):
            self._label(label)
            branch()
            self._end("Branch", merge)
        self._label(merge)

    def _break(self, label: int, *, is_first: bool) -> None:
        innermost = self._open[-1]
        if label not in innermost.reaches:
            innermost.passed_on[label] = None
            if label not in self._leaving:
                self._leaving[label] = self._variable(self.module.type("bool"))
            if is_first:
                self.put("Store", self._leaving[label], self.module.constant(True, "bool"))
        self._end("Branch", innermost.merge)

    def _breakable(self, node: Breakable) -> None:
        self._open.append(own := _Open(node.reaches, self.module.new(), {}))
        if node.loop is None:
            self.put("SelectionMerge", own.merge, 0)
            self._end("Switch", self.module.constant(0), only_case := self.module.new())
            self._label(only_case)
            self._nodes(node.body)
            self._end("Branch", own.merge)
            self._label(own.merge)
        else:
            variables, nexts = self._declare(node.loop.params), node.loop.nexts
            self._assign(variables, node.loop.starts)

            def round(loop: lowered.Loop = node.loop) -> None:
                self._fetch(loop.params, variables)
                self._nodes(node.body)
                if nexts is not None and not self._is_ended:
                    self._assign(variables, nexts)

            outside, self.is_repeated = self.is_repeated, True
            self._loop(round, own.merge)
            self.is_repeated = outside
            if self._watches_loops:
                self._stop_if_cut_short()
        self._open.pop()
        for label in own.passed_on:
            is_leaving = self.make("Load", "bool", self._leaving[label])
            self._if(is_leaving, partial(self._break, label, is_first=False))

    def _loop(self, round: Callable[[], None], merge: int) -> None:
        header, body, again = (self.module.new() for _ in range(3))
        self._end("Branch", header)
        self._label(header)
        self.put("LoopMerge", merge, again, 0)
        self._end("Branch", body)
        self._label(body)
        round()
        self._end("Branch", again)
        self._label(again)
        self._end("Branch", header)
        self._label(merge)

    def _stop_if_cut_short(self) -> None:
        """A driver that has spent its rounds ends every loop after one. So try a loop of two."""
        module, common = self.module, self.pushed(abi.COMMON)
        left, merge, zero = self._variable(module.type("uint32")), module.new(), module.constant(0)
        self.put("Store", left, self.load("uint32", common, abi.TWO))

        def round() -> None:
            half = self.make("ShiftRightLogical", "uint32", self.make("Load", "uint32", left), one)
            self.put("Store", left, half)
            is_last = self.make("ULessThanEqual", "bool", half, bound)
            self._if(is_last, lambda: self._end("Branch", merge))

        def stop() -> None:
            self.store_word(self.load("uint64", common, abi.ALARM), 1)
            self._return([module.constant(0, result.type) for result in self._returned])

        one = module.constant(1)
        bound = self.load("uint32", common, abi.TWO + 4)  # a 0 that no compiler knows
        self._loop(round, merge)
        self._if(self.make("INotEqual", "bool", self.make("Load", "uint32", left), zero), stop)
