// Rows of packed sequences.
#pragma once

#include "arrays.h"

namespace feedline {

void bind_packing(nb::module_& module);

}  // namespace feedline
