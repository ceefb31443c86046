// What the readers of detection datasets need.
#pragma once

#include "arrays.h"

namespace feedline {

void bind_coco(nb::module_& module);

}  // namespace feedline
