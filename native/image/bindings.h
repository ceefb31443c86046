#pragma once

#include "arrays.h"

namespace feedline {

void bind_images(nb::module_& module);

}  // namespace feedline
