// The power spectra of eight windows at once, one in each lane of a vector: Stockham's FFT of half their size.
#pragma once

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace feedline {

constexpr size_t kLanes = 8;
// Less aligned than it is large, so that the portable code and that for AVX2 agree on its layout.
typedef float Lanes __attribute__((vector_size(4 * kLanes), aligned(16)));

struct Complex {
  Lanes re, im;
  Complex operator+(const Complex& other) const { return {re + other.re, im + other.im}; }
  Complex operator-(const Complex& other) const { return {re - other.re, im - other.im}; }
  Complex operator*(float factor) const { return {re * factor, im * factor}; }
  Complex turned_back() const { return {im, -re}; }  // times -i
};

struct Turn {
  float cos, sin;
  Complex of(const Complex& value) const { return {value.re * cos - value.im * sin, value.re * sin + value.im * cos}; }
};

class RealFft {
 public:
  // `size` is even.
  explicit RealFft(size_t size) : half_(size / 2) {
    for (size_t k = 0; k < size; ++k) {
      const double angle = -2 * 3.14159265358979323846 * k / size;
      turns_.push_back({static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
    }
    size_t left = half_;
    for (; left % 4 == 0; left /= 4) radices_.push_back(4);
    for (size_t radix = 2; left > 1; ++radix) {
      for (; left % radix == 0; left /= radix) radices_.push_back(radix);
    }
  }

  // `values` has each two samples as one number. It and `scratch` are used up. Gives size / 2 + 1 powers.
  void powers(Complex* values, Complex* scratch, Lanes* out) const {
    size_t stride = 1;
    for (const size_t radix : radices_) {
      radix == 4   ? pass<4>(radix, stride, values, scratch)
      : radix == 2 ? pass<2>(radix, stride, values, scratch)
      : radix == 5 ? pass<5>(radix, stride, values, scratch)
                   : pass<0>(radix, stride, values, scratch);
      stride *= radix, std::swap(values, scratch);
    }
    for (size_t k = 0; 2 * k <= half_; ++k) {
      const Complex &own = values[k], &mirror = values[k ? half_ - k : 0];
      const Complex even{own.re + mirror.re, own.im - mirror.im};
      const Complex odd = turns_[k].of({own.im + mirror.im, mirror.re - own.re});
      const Complex low = even + odd, high = even - odd;
      out[k] = 0.25f * (low.re * low.re + low.im * low.im);
      out[half_ - k] = 0.25f * (high.re * high.re + high.im * high.im);
    }
  }

 private:
  // Zero for kRadix stands for any odd one.
  template <size_t kRadix>
  void pass(size_t any_radix, size_t stride, const Complex* __restrict in, Complex* __restrict out) const {
    const size_t radix = kRadix ? kRadix : any_radix, apart = half_ / radix;
    const Turn* __restrict turns = turns_.data();
    for (size_t first = 0; first < apart; first += stride) {
      for (size_t q = 0; q < stride; ++q) {
        const Complex* x = in + first + q;
        const auto put = [&](size_t k, const Complex& value) {
          out[radix * first + k * stride + q] = k ? turns[2 * first * k].of(value) : value;
        };
        if constexpr (kRadix == 2) {
          put(0, x[0] + x[apart]), put(1, x[0] - x[apart]);
        } else if constexpr (kRadix == 4) {
          const Complex a = x[0] + x[2 * apart], b = x[0] - x[2 * apart];
          const Complex c = x[apart] + x[3 * apart], d = (x[apart] - x[3 * apart]).turned_back();
          put(0, a + c), put(1, b + d), put(2, a - c), put(3, b - d);
        } else {
#pragma GCC unroll 3
          for (size_t k = 0; 2 * k < radix; ++k) {
            Complex even = x[0], odd{};
#pragma GCC unroll 2
            for (size_t j = 1; 2 * j < radix; ++j) {
              const Complex &ahead = x[j * apart], &behind = x[(radix - j) * apart];
              const Turn turn = turns[j * k % radix * 2 * apart];
              even = even + (k ? (ahead + behind) * turn.cos : ahead + behind);
              if (k) odd = odd - (ahead - behind) * turn.sin;
            }
            put(k, k ? even + odd.turned_back() : even);
            if (k) put(radix - k, even - odd.turned_back());
          }
        }
      }
    }
  }

  const size_t half_;
  std::vector<Turn> turns_;  // backwards, in steps of one over the size
  std::vector<size_t> radices_;
};

}  // namespace feedline
