// Windows, their spectra, the mel filters and the logarithm in one loop. Python decides all the conventions.
#include <algorithm>
#include <cstring>

#include "audio/bindings.h"
#include "audio/fft.h"
#include "instruction_set.h"

namespace feedline {
namespace {

using Floats = Vector<const float>;
using Matrix = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;
typedef int32_t Integers __attribute__((vector_size(4 * kLanes), aligned(16)));

// Of positive, normal numbers. A series, so that every system gives the same bits.
inline void take_logarithm(Lanes& values) {
  constexpr int32_t kRootOfHalf = 0x3F3504F3;
  const Integers bits = reinterpret_cast<Integers>(values), exponent = (bits - kRootOfHalf) >> 23;
  const Lanes rest = reinterpret_cast<Lanes>(bits - exponent * (1 << 23));
  const Lanes ratio = (rest - 1) / (rest + 1), square = ratio * ratio;
  const Lanes series = 2 + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7)));
  values = __builtin_convertvector(exponent, Lanes) * 0.69314718f + ratio * series;
}

class LogMel {
 public:
  // A value is `factor * ln(max(energy, least)) + offset`. With `emphasis`, as in Kaldi, a window first loses its mean,
  // and then each sample that share of the one before.
  LogMel(Floats window, size_t fft_size, size_t hop, nb::ndarray<const float, nb::ndim<2>, nb::c_contig> filters,
         float emphasis, float least, float factor, float offset)
      : fft_(fft_size),
        window_(window.data(), window.data() + window.size()),
        fft_size_(fft_size),
        hop_(hop),
        emphasis_(emphasis),
        least_(least),
        factor_(factor),
        offset_(offset) {
    const size_t bins = fft_size / 2 + 1;
    require(window.size() && window.size() <= fft_size && fft_size % 2 == 0 && filters.shape(1) == bins, "it is unfit");
    for (size_t mel = 0; mel < filters.shape(0); ++mel) {
      const float *row = filters.data() + mel * bins, *begin = row, *end = row + bins;
      while (begin < end && !*begin) ++begin;
      while (begin < end && !end[-1]) --end;
      filters_.emplace_back(begin - row, std::vector<float>(begin, end));
    }
  }

  // `out` has a row for each filter, and a column for each window.
  void run(Floats samples, Matrix out, InstructionSet set) const {
    const size_t count = out.shape(1);
    require(set <= best_instruction_set() && out.shape(0) == filters_.size(), "it is unfit");
    require(!count || within((count - 1) * hop_, window_.size(), samples.size()), "the samples are too few");
    Released released;
    std::vector<Complex> memory(fft_size_ + fft_size_ / 4 + 1);
    compiled_for(set, [&] {
      for (size_t first = 0; first < count; first += kLanes) {
        const size_t lanes = std::min(kLanes, count - first);
        Lanes* const powers = &memory[fft_size_].re;
        gather(samples.data() + first * hop_, lanes, &memory[0].re);
        fft_.powers(&memory[0], &memory[fft_size_ / 2], powers);
        write(powers, lanes, out.data() + first * out.stride(1), out.stride(0), out.stride(1));
      }
    });
  }

 private:
  void gather(const float* samples, size_t lanes, Lanes* __restrict values) const {
    const size_t size = window_.size();
    const float* at[kLanes];
    for (size_t lane = 0; lane < kLanes; ++lane) at[lane] = samples + std::min(lane, lanes - 1) * hop_;
    for (size_t i = 0; i < size; ++i)
      values[i] = Lanes{at[0][i], at[1][i], at[2][i], at[3][i], at[4][i], at[5][i], at[6][i], at[7][i]};
    if (emphasis_) {
      Lanes mean{};
      for (size_t i = 0; i < size; ++i) mean += values[i];
      mean /= static_cast<float>(size);
      for (size_t i = size; i--;) values[i] = (values[i] - mean) - emphasis_ * (values[i ? i - 1 : 0] - mean);
    }
    for (size_t i = 0; i < size; ++i) values[i] *= window_[i];
    for (size_t i = size; i < fft_size_; ++i) values[i] = Lanes{};
  }

  void write(const Lanes* powers, size_t lanes, float* out, ptrdiff_t by_filter, ptrdiff_t by_window) const {
    for (const auto& [first, weights] : filters_) {
      Lanes energy{};
      for (size_t i = 0; i < weights.size(); ++i) energy += weights[i] * powers[first + i];
      const Lanes not_finite = energy - energy;  // a NaN or an infinity stays one, and is not made a number
      energy = energy < least_ ? Lanes{} + least_ : energy;
      take_logarithm(energy);
      energy = factor_ * energy + offset_ + not_finite;
      if (lanes == kLanes && by_window == 1) {
        std::memcpy(out, &energy, sizeof energy);
      } else {
        for (size_t lane = 0; lane < lanes; ++lane) out[lane * by_window] = energy[lane];
      }
      out += by_filter;
    }
  }

  const RealFft fft_;
  const std::vector<float> window_;
  const size_t fft_size_, hop_;
  const float emphasis_, least_, factor_, offset_;
  std::vector<std::pair<size_t, std::vector<float>>> filters_;  // each with its first bin
};

}  // namespace

void bind_audio(nb::module_& module) {
  using Filters = nb::ndarray<const float, nb::ndim<2>, nb::c_contig>;
  nb::class_<LogMel>(module, "LogMel")
      .def(nb::init<Floats, size_t, size_t, Filters, float, float, float, float>())
      .def("run", &LogMel::run, nb::arg(), nb::arg().noconvert(), nb::arg());
}

}  // namespace feedline
