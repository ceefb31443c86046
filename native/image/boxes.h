// Has boxes and keypoints follow the geometry of their picture.
#pragma once

#include "image/geometry.h"

namespace feedline {

struct Annotations {
  double* boxes;  // left, top, right, bottom. One that is cropped away is left with no area
  size_t box_count;
  double* points;  // x, y, visible. One that is cropped away becomes zeros
  size_t point_count;
};

// `size` is that of the upright picture. The keys of crops that depend on the boxes become those of the crops chosen.
Plan move_annotations(const std::vector<Step>& steps, uint64_t* keys, Size size, const Annotations& those);

}  // namespace feedline
