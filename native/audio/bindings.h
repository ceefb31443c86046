#pragma once

#include "arrays.h"

namespace feedline {

void bind_audio(nb::module_& module);

}  // namespace feedline
