"""torchvision's and timm's transforms, as built-in ones where those mean the same."""
