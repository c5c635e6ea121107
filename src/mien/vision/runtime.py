"""Running a pack's networks on ONNX Runtime, from any number of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import onnxruntime

from mien.arrays import Floats, Pixels
from mien.errors import MienError, PackError
from mien.packs.manifest import Pack

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU, CUDA, COREML = "CPUExecutionProvider", "CUDAExecutionProvider", "CoreMLExecutionProvider"
FLOAT_ENCODER = "encoder_float"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runtime:
    """Shares the cores out: a lone call spreads each network over them, and calls side by side take one each."""

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise MienError(f"threads must be 1 or more, not {threads}")
        self.threads = threads or usable_cores()
        available = onnxruntime.get_available_providers()
        self.providers = [name for name in (CUDA, COREML, CPU) if name in available]
        if CUDA in available:
            onnxruntime.preload_dlls()  # Finds the CUDA libraries that pip installs.
        self._jobs = 0
        self._lock = threading.Lock()

    @contextmanager
    def job(self) -> Iterator[None]:
        """Mark a piece of work that keeps a core busy."""
        with self._lock:
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1

    @property
    def threads_per_job(self) -> int:
        return self.threads if self._jobs <= 1 else 1

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Do `work` on one item a core. Results come in order, and only a few items are read ahead."""

        def as_job(item: Item) -> Result:
            with self.job():
                return work(item)

        pending: deque[Future[Result]] = deque()
        pool = ThreadPoolExecutor(self.threads, "mien")
        try:
            for item in items:
                pending.append(pool.submit(as_job, item))
                if len(pending) > 4 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


class Network:
    """One network of a pack, loaded on first use.

    An input of under `spread_from` values runs on the calling thread: waking the others would take longer.
    """

    def __init__(self, pack: Pack, role: str, runtime: Runtime, spread_from: int = 0) -> None:
        self.spec, self._spread_from = pack.spec(role), spread_from
        self._pack, self._role, self._runtime = pack, role, runtime
        self._sessions: dict[int, tuple[onnxruntime.InferenceSession, list[str]]] = {}
        self._lock = threading.Lock()

    @property
    def session(self) -> onnxruntime.InferenceSession:
        return self._open(self._runtime.threads_per_job)[0]

    @property
    def provider(self) -> str:
        """What the network runs on. A provider that is installed but does not start gives way to the CPU."""
        return str(self.session.get_providers()[0])

    def prepare(self, pictures: Pixels) -> Pixels | Floats:
        """Turn pictures (N, H, W, 3) into what this network takes."""
        how = self.spec.preprocessing
        if how is None:
            return pictures
        ordered = pictures[..., ::-1] if how.channels == "bgr" else pictures
        planes = np.ascontiguousarray(ordered.transpose(0, 3, 1, 2), np.float32)
        planes -= how.mean
        planes /= how.std
        return planes

    def __call__(self, *inputs: np.ndarray) -> list[Any]:
        session, names = self._open(self._runtime.threads_per_job if inputs[0].size >= self._spread_from else 1)
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def _open(self, threads: int) -> tuple[onnxruntime.InferenceSession, list[str]]:
        with self._lock:
            if threads not in self._sessions:
                session = self._load(threads)
                self._sessions[threads] = session, [tensor.name for tensor in session.get_inputs()]
            return self._sessions[threads]

    def _load(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # A memory plan is kept for every input shape, and pictures come in endless shapes.
        options.enable_mem_pattern = False
        # Threads that spin on after a run would take the cores from the next network.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        model, providers = self._pack.read(self._role), self._runtime.providers
        if self._role == FLOAT_ENCODER:
            weights, name = self._pack.read("encoder_weights"), self._pack.spec("encoder_weights").file
            options.add_external_initializers_from_files_in_memory([name], [weights], [len(weights)])
        elif self.spec.preprocessing is None:  # mien's own networks are in int8, which only the CPU has kernels for.
            providers = [CPU]
        try:
            return onnxruntime.InferenceSession(model, options, providers=providers)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = str(error).splitlines()[0]
            raise PackError(f"{self._pack.path(self._role)}: not a usable ONNX network ({reason})") from error
