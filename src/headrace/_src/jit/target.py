"""The processor that code is made for."""

from typing import NamedTuple


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str  # As LLVM spells them: "+avx2,-avx512f".

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def lanes(self) -> int:
        """How many float32 values one vector register holds."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @property
    def has_free_masks(self) -> bool:
        """Whether a masked store costs no more than a plain one."""
        return self.has("avx512bw")
