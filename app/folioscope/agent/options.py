"""The options of a run, which are recorded with each answer."""

from pydantic import Field

from folioscope.domain.values import StrictModel
from folioscope.schemas.requests import Component


class RunOptions(StrictModel):
    max_turns: int = Field(default=10, ge=1, le=50)
    """Turns of exploration, after which the policy must conclude."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Reader tokens after which exploration ends. The answer is written on top of them."""
    window: int = Field(default=2, ge=1, le=10)
    """The latest turns whose images stay in SCoRE's context."""
    page_pixels: int = Field(default=1_048_576, ge=50_000, le=12_000_000)
    """The most pixels of one image shown to the reader. SCoRE's paper uses 401408."""
    memory_pixels: int = Field(default=600_000, ge=50_000, le=12_000_000)
    """The pixels that TAEC's remembered images share."""
    max_images: int = Field(default=12, ge=2, le=50)
    """The most images in one prompt; keep it within the server's limit."""
    parallel_calls: int = Field(default=8, ge=1, le=64)
    """The most reader calls that one question has in flight while it screens, sweeps or verifies."""
    pages_per_call: int = Field(default=4, ge=1, le=12)
    """The most pages in one call that screens or sweeps."""
    max_sweep_pages: int = Field(default=200, ge=1, le=2000)
    """The most pages that the reader examines for one count or list. With more in scope, the answer is uncertain."""
    temperature: float = Field(default=0.0, ge=0, le=2)
    """The reader's sampling temperature."""
    caption_pictures: bool = False
    """Have the reader describe candidate pages that have no words, so that TAEC's admission can weigh them."""
    without: tuple[Component, ...] = ()
    """Components to switch off, for ablations."""

    def uses(self, component: Component) -> bool:
        return component not in self.without
