"""Images with the objects in them: the formats of COCO and YOLO."""
