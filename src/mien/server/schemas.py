"""The shapes of mien's replies, for the OpenAPI document. `mien.records` makes the replies themselves."""

from pydantic import BaseModel, Field

from mien.results import Decision


class Failure(BaseModel):
    error: str = Field(examples=["no_face"])
    message: str = Field(examples=["door.jpg: no face found"])


class Face(BaseModel):
    box: list[float] = Field(description="Left, top, right and bottom, in pixels of the picture as displayed.")
    landmarks: list[list[float]] = Field(description="The two eyes, the nose and the two mouth corners.")
    score: float = Field(description="How sure the detector is that this is a face, 0 to 1.")
    quality: float = Field(description="How much of the person's identity the face shows, 0 to 1.")


class Verdict(BaseModel):
    decision: Decision = Field(description='"unsure" means that a face is too poor for a "no". It is never a match.')
    similarity: float
    distance: float
    threshold: float = Field(description='The similarity that this pair needed to be "same".')


class Detected(Face):
    embedding: list[float] | None = None


class Match(Face, Verdict):
    name: str | None = Field(description="Null if the face is not recognised.")


class Size(BaseModel):
    width: int
    height: int


class Detection(Size):
    faces: list[Detected] = Field(description="Largest first.")


class Identification(Size):
    faces: list[Match] = Field(description="Largest first.")


class Enrolment(BaseModel):
    name: str
    face_id: int
    quality: float
    new: bool = Field(description="False if the person had this very face already.")


class Person(BaseModel):
    name: str
    face_ids: list[int]


class People(BaseModel):
    total: int
    people: list[Person]


class Renaming(BaseModel):
    name: str = Field(description="The new name.")
    merge: bool = Field(False, description="If the new name is taken, make the two people one.")


class Erased(BaseModel):
    name: str
    faces: int
