"""torch's tuned loader, with TorchCodec's decoders in place of torchvision's."""

from torchcodec.decoders import decode_image

from contestants import with_torch


def batches(job):
    return with_torch.batches(job, decode_image)
