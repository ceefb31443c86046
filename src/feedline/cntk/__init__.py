"""The names of `cntk.io`, on feedline's engine: `import feedline.cntk as io`. The HTK speech readers are left out."""

from feedline.cntk import transforms
from feedline.cntk._data import MinibatchData
from feedline.cntk._deserializers import CBFDeserializer, CTFDeserializer
from feedline.cntk._from_data import MinibatchSourceFromData, UserMinibatchSource
from feedline.cntk._image_deserializers import Base64ImageDeserializer, ImageDeserializer
from feedline.cntk._source import DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS, MinibatchSource, TraceLevel
from feedline.cntk._streams import FULL_DATA_SWEEP, INFINITELY_REPEAT, StreamDef, StreamDefs, StreamInformation
from feedline.cntk._text import sequence_to_cntk_text_format
from feedline.cntk._user_deserializer import UserDeserializer

__all__ = [
    "DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS",
    "FULL_DATA_SWEEP",
    "INFINITELY_REPEAT",
    "Base64ImageDeserializer",
    "CBFDeserializer",
    "CTFDeserializer",
    "ImageDeserializer",
    "MinibatchData",
    "MinibatchSource",
    "MinibatchSourceFromData",
    "StreamDef",
    "StreamDefs",
    "StreamInformation",
    "TraceLevel",
    "UserDeserializer",
    "UserMinibatchSource",
    "sequence_to_cntk_text_format",
    "transforms",
]
