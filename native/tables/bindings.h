#pragma once

#include "arrays.h"

namespace feedline {

void bind_leaves(nb::module_& module);
void bind_ids(nb::module_& module);

}  // namespace feedline
