"""`ol.load`: an image chooses its backend."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from offload.backend import Member, Memory, is_python_kernel
from offload.discovery.image import Contents, ImageSource, contents_of
from offload.errors import ImageError, LaunchError, SymbolError, did_you_mean, printable
from offload.forks import RenewedLock
from offload.programs.foreign import ForeignKernel
from offload.programs.residence import Residence
from offload.runtime.allocator import Loan
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.layout import Layout, as_dtype, as_shape
from offload.runtime.places import Place, check_place
from offload.runtime.queue import Queue
from offload.runtime.selection import Search, search_for_image
from offload.runtime.state import DeviceState, state_of
from offload.runtime.transfer import Region
from offload.trace import traced

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_MOST_SUGGESTED = 200


@traced("load")
def load(image: ImageSource, *, on: Place = None) -> Program:
    """Load an image on the first device that runs it: within `on`, OFFLOAD_DEVICE or gpu,cpu."""
    check_place(on)
    parsed = contents_of(image)
    if isinstance(on, Queue | Device):
        return Program(parsed, state_of(on))
    return Program(parsed, state_of(search_for_image(parsed, on).first()))


class _Unit:
    """One translation unit: the members that run on a device, of which one is loaded."""

    def __init__(self, members: Sequence[Member], device: DeviceState) -> None:
        self.member = members[0]
        self.globals = Loan(Memory(None), None)
        """Stands for all of its variables, which any launch may write."""
        self._members = members
        self._device = device
        self._lock = RenewedLock()
        self._loaded: list[Any] = []

    def module(self) -> Any:
        with self._lock.current:
            refusals = []
            for member in () if self._loaded else self._members:
                try:
                    finished = self._finished(member)
                    self._loaded.append(self._device.context.load(finished))
                except ImageError as error:
                    refusals.append(error)
                else:
                    self.member = finished
                    break
            if not self._loaded:
                reasons = "; ".join(dict.fromkeys(map(str, refusals)))
                name = self.member.origin.name
                raise ImageError(f"{self._device.term} cannot load {name}: {reasons}")
            return self._loaded[0]

    def _finished(self, member: Member) -> Member:
        if member.kind != "bitcode":
            return member
        from offload.programs.finishing import finish_for_device

        return finish_for_device(member, self._device)


class Program:
    """An image on a device. Made by `ol.load`; `program[name]` is a kernel."""

    def __init__(self, image: Contents, device: DeviceState) -> None:
        plugin = device.plugin
        self._image = image
        self._device = device
        if image.fits(plugin, device.description.arch):
            device.use()  # which may show that it lacks more than it had said
        self._units = [
            _Unit(members, device) for members in image.ranked(plugin, device.description.arch)
        ]
        self._kernels: dict[str, Any] = {}
        self._elsewhere: dict[DeviceState, Program] = {}
        self._residence = Residence(image.origin.name)
        if not self._units:
            raise Search.refusal(image, device)
        if len(self._units) == 1:  # a library's many units wait until they are needed
            self._units[0].module()

    @property
    def device(self) -> Device:
        return self._device.public  # type: ignore[no-any-return]

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names, as the image spells them."""
        self._residence.check()
        return tuple(sorted({name for unit in self._units for name in unit.member.kernels}))

    @property
    def variables(self) -> dict[str, int]:
        """The size in bytes of each global variable, by its name."""
        self._residence.check()
        context, sizes = self._device.context, dict[str, int]()
        for module in (unit.module() for unit in self._units):
            for name in context.variable_names(module):
                with contextlib.suppress(LookupError):  # it is not exported
                    sizes.setdefault(name, context.find_variable(module, name)[1])
        return dict(sorted(sizes.items()))

    def __getitem__(self, name: str) -> Any:
        """A kernel, by its symbol or by its C++ name, as in "scale<float>"."""
        self._device.check(self)
        self._residence.check()
        if not isinstance(name, str):
            raise SymbolError(f"a kernel's name is text, not {name!r}")
        if name not in self._kernels:
            symbol = self._symbol(name)
            unit = next(unit for unit in self._units if symbol in unit.member.parameters)
            self._kernels[name] = self._make_kernel(unit, symbol)
        return self._kernels[name]

    def __contains__(self, name: str) -> bool:
        try:
            return bool(self._symbol(name))
        except SymbolError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    @traced("Program.variable")
    def variable(self, name: str, dtype: DTypeLike, shape: int | Sequence[int] = ()) -> Array:
        """A global variable, as an Array over its very memory."""
        self._residence.check()
        layout = Layout.dense(as_shape(shape, "a variable's shape"), as_dtype(dtype))
        context = self._device.context
        for unit in self._units if isinstance(name, str) and "\0" not in name else ():
            try:
                memory, size = context.find_variable(module := unit.module(), name)
            except LookupError:
                continue
            if layout.nbytes != size:
                raise LaunchError(
                    f"the variable {name!r} has {size} bytes, and {layout.dtype} {layout.shape} "
                    f"has {layout.nbytes}; correct the dtype or the shape"
                )
            loan = Loan(memory, module)
            loan.reads, loan.writes = unit.globals.reads, unit.globals.writes
            return Array(Region(self._device, loan, layout))
        raise SymbolError(
            f"{self._image.origin.name} has no variable {name!r}; it must be exported"
        )

    @traced("Program.unload")
    def unload(self) -> None:
        """Give its code back to the driver, on every device. Its kernels then refuse to launch.

        Work that is already queued, graphs and arrays of its variables keep what they need.
        """
        self._residence.end()
        for program in self._elsewhere.values():
            program.unload()
        self._units, self._kernels, self._elsewhere = [], {}, {}

    def __enter__(self) -> Program:
        return self

    def __exit__(self, *_: object) -> None:
        self.unload()

    def _make_kernel(self, unit: _Unit, symbol: str) -> Any:
        module = unit.module()
        if is_python_kernel(unit.member):
            from offload.programs.stored import StoredKernel

            return StoredKernel(
                symbol, unit.member, module, self._device, self._kernel_on, self._residence
            )
        try:
            handle = self._device.context.find_kernel(module, symbol)
        except LookupError:
            raise SymbolError(f"{self._device.term} finds no kernel {symbol!r} in it") from None
        elsewhere = functools.partial(self._kernel_on, symbol)
        parameters = unit.member.parameters[symbol]
        return ForeignKernel(
            symbol, parameters, self._device, handle, unit.globals, elsewhere, self._residence, self
        )

    def _kernel_on(self, symbol: str, device: DeviceState) -> Any:
        if device not in self._elsewhere:
            self._elsewhere.setdefault(device, Program(self._image, device))
        return self._elsewhere[device][symbol]

    def _symbol(self, name: str) -> str:
        if any(name in unit.member.parameters for unit in self._units):
            return name
        from offload.images.demangle import demangle, spellings

        readable, wanted = demangle(self.kernels), str(name).replace(" ", "")
        matches = [symbol for symbol, text in readable.items() if wanted in spellings(text)]
        if len(matches) == 1:
            return matches[0]
        where = self._image.origin.name
        if matches:
            listed = "".join(f"\n  {printable(readable[s])}" for s in matches[:_MOST_SUGGESTED])
            raise SymbolError(f"{where} has several kernels {name!r}; choose one of{listed}")
        advice = did_you_mean(str(name), list(readable.values())[:_MOST_SUGGESTED])
        raise SymbolError(f"{where} has no kernel {name!r}; {printable(advice)[:1000]}")

    def __reduce__(self) -> NoReturn:
        raise LaunchError(f"{self!r} belongs to this process; send the image, and load it there")

    def __repr__(self) -> str:
        return f"<Program {self._image.origin.name} on {self._device.term}>"
