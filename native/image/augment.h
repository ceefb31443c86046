// Draws the effects of a random step, with torchvision's distributions.
#pragma once

#include <vector>

#include "image/effects.h"
#include "random.h"

namespace feedline {

using Effects = std::vector<std::variant<Recolor, Warp>>;

Effects draw_effects(const ColorJitter& step, Size size, Random& random);
Effects draw_effects(const RandomAffine& step, Size size, Random& random);
Effects draw_effects(const TrivialAugment& step, Size size, Random& random);
Effects draw_effects(const RandAugment& step, Size size, Random& random);

}  // namespace feedline
