"""Looks at a finished wheel, and at the traces that its build has left."""

from pathlib import Path

from torchmatrix.cell.building.evidence import Evidence
from torchmatrix.cell.building.inputs import CheckoutInputs
from torchmatrix.cell.building.provenance import Provenance
from torchmatrix.cell.building.tree import BuildTree
from torchmatrix.cell.building.wheels import unpacked
from torchmatrix.cuda.device_code import device_code
from torchmatrix.cuda.kernels import read_kernels
from torchmatrix.project.cuda_sources import has_cuda, is_compiled_later, own_kernels


def examine(wheel: Path, tree: BuildTree, inputs: CheckoutInputs, wants_cuda: bool) -> Evidence:
    checkout = tree.checkout
    read, has_asked_git = tree.files_read(), tree.has_asked_git()
    kernels = own_kernels(checkout, read if tree.records_reads else ())
    wanted = kernels if wants_cuda else []
    with unpacked(wheel, tree.work) as folder:
        compiled = device_code(folder)
        is_lacking = wanted and not compiled and not is_compiled_later(checkout, folder)
        provenance = Provenance(folder, tree, read)
        foreign = provenance.foreign_binaries(wanted)
    return Evidence(
        device_code=compiled if compiled or kernels or has_cuda(checkout) else None,
        kernels=read_kernels(tree.work / "ptxas") if compiled else (),
        skipped_kernel=inputs.name(wanted[0]) if is_lacking else None,
        uncompiled_kernels=len(set(wanted) - provenance.compiled),
        foreign=tuple(foreign),
        reads=inputs.state_as_built(read, tree.folders_filled(), has_asked_git),
    )
