"""A *notice* tells a person of jobs that have failed. It is a job itself, in a queue of its own."""

from typing import NotRequired, TypedDict

from qdaemon.model.options import Options

# No name that a user chooses has brackets, so nobody can submit the task or pause the queue.
NOTICE, NOTICE_QUEUE = "(notice)", "(notices)"
NOTICE_OPTIONS = Options(
    queue=NOTICE_QUEUE,
    retries=18,  # Over about two days.
    backoff=10.0,
    timeout=120.0,
    on_failure=False,
)
WEBHOOK = "webhook"  # Stands for its URL, which may be a secret. Every other recipient has an @.


class Group(TypedDict):
    """Failures of one task and schedule that have one cause."""

    task: str
    schedule: str | None
    cause: str
    jobs: int
    first_at: float
    last_at: float
    job: int  # The last of them. The rest is about this one, and only the first few groups have it.
    error: NotRequired[str]
    traceback: NotRequired[str]
    output: NotRequired[str]


class Contents(TypedDict):
    """A notice's keyword arguments."""

    to: str
    id: str  # The same at each try, so that a receiver can tell a repeat.
    jobs: int  # In all, also of the groups that are not listed.
    groups: list[Group]
    settings: NotRequired[str]  # Their file. On a host with several daemons, it says which this is.
