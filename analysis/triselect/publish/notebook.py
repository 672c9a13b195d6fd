"""Execute one notebook so that the saved copy repeats byte for byte."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from papermill.translators import PythonTranslator

from triselect.errors import StudyError
from triselect.outputs import write_atomically

INJECTED = "injected-parameters"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


class NotebookFailed(StudyError):
    """A cell raised an error, or the kernel died."""


def _with_parameters(source: Path, parameters: Mapping[str, Any]) -> Any:
    notebook = nbformat.read(source, as_version=4)
    cells = [cell for cell in notebook.cells if INJECTED not in cell.metadata.get("tags", ())]
    if parameters:
        code = PythonTranslator.codify(dict(parameters), "Parameters of this run")
        injected = nbformat.v4.new_code_cell(code, id=INJECTED, metadata={"tags": [INJECTED]})
        tagged = (i for i, c in enumerate(cells) if "parameters" in c.metadata.get("tags", ()))
        cells.insert(next(tagged, -1) + 1, injected)
    notebook.cells = cells
    return notebook


def execute(
    source: Path,
    target: Path,
    parameters: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run `source` in the folder of `target`, which is written only if every cell succeeds."""
    notebook = _with_parameters(source, parameters or {})
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # With no folders to search, the only kernel is this interpreter's.
        manager = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=os.path.join(scratch, "kernel.json"),
            transport="ipc" if os.name == "posix" else "tcp",
        )
        client = NotebookClient(
            notebook,
            manager,
            record_timing=False,
            coalesce_streams=True,
            startup_timeout=300,
            shutdown_kernel="immediate",
        )
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("JPY_SESSION_NAME", "MPLBACKEND")
        }
        settings = {"IPYTHONDIR": scratch, "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        try:
            client.execute(
                cwd=str(target.parent),
                env=inherited | settings | dict(environment or {}),
                stdout=subprocess.DEVNULL,
                cleanup_kc=True,
            )
        except CellExecutionError as error:
            expected = error.ename in ("StudyError", "NotFitted")
            raise NotebookFailed(f"{source.name}: {error.evalue if expected else error}") from None
        except DeadKernelError:
            raise NotebookFailed(f"{source.name}: the kernel died; is memory short?") from None
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
    write_atomically(target, (nbformat.writes(notebook) + "\n").encode())
