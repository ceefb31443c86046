#pragma once

#include "arrays.h"

namespace feedline {

void bind_gathers(nb::module_& module);

}  // namespace feedline
