// Draws the effects of a random step, with torchvision's distributions or timm's.
#pragma once

#include <vector>

#include "image/effects.h"
#include "random.h"

namespace feedline {

using Effects = std::vector<std::variant<Recolor, Warp>>;

Effects draw_effects(const ColorJitter& step, Size size, Random& random);
Effects draw_effects(const RandomAffine& step, Size size, Random& random);
Effects draw_effects(const RandomRotation& step, Size size, Random& random);
Effects draw_effects(const RandomRot90& step, Size size, Random& random);
Effects draw_effects(const AutoAugmentation& step, Size size, Random& random);
Effects draw_effects(const TimmAugmentation& step, Size size, Random& random);
Effects draw_effects(const TrivialAugment& step, Size size, Random& random);
Effects draw_effects(const RandAugment& step, Size size, Random& random);

}  // namespace feedline
