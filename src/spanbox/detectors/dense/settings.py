"""What a dense detector needs beside its weights. An exported file carries the same, so this needs no PyTorch."""

import msgspec

SIZE_LIMIT = 4096
Colour = tuple[float, float, float]


class Settings(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    architecture: str
    image_size: int
    mean: Colour
    std: Colour
    views: tuple[float, ...] = (1.0, 0.6)  # the shares of `image_size` at which a picture is seen, largest first
    weighs_views: bool = False  # whether each is trusted most for the objects that it shows at a good size
    picture_size: int | None = None  # the longer side of a usual training picture, in its own pixels
    object_size: int | None = None  # and that of a large object in one

    @property
    def usual_side(self) -> int:
        """Of the pictures that it sees well whole. A model that does not know its pictures' size takes a photo's.

        One that learnt from tiny crops would blow a large picture up without end, so tiles grow at most twofold.
        """
        return max(self.picture_size or 2 * self.image_size, self.image_size // 2)

    @property
    def large_share(self) -> float:
        """A large object's share of its picture's longer side."""
        return self.object_size / self.picture_size if self.object_size and self.picture_size else 0.5

    @property
    def are_sound(self) -> bool:
        sizes = [size for size in (self.picture_size, self.object_size) if size is not None]
        return (
            len(self.classes) > 0
            and 32 <= self.image_size <= SIZE_LIMIT
            and 1 <= len(self.views) <= 4
            and all(0.1 <= share <= 2 for share in self.views)
            and all(1 <= size < 1e9 for size in sizes)
            and all(0 <= mean <= 1 for mean in self.mean)
            and min(self.std) > 1e-3
        )
