// Vectors and linear maps in three dimensions.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace tacit::synthetic {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

struct Vec3 {
  float x = 0, y = 0, z = 0;

  Vec3 operator+(const Vec3& b) const { return {x + b.x, y + b.y, z + b.z}; }
  Vec3 operator-(const Vec3& b) const { return {x - b.x, y - b.y, z - b.z}; }
  Vec3 operator*(const Vec3& b) const { return {x * b.x, y * b.y, z * b.z}; }
  Vec3 operator*(float scale) const { return {x * scale, y * scale, z * scale}; }
  Vec3& operator+=(const Vec3& b) { return *this = *this + b; }
};

inline float dot(const Vec3& a, const Vec3& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vec3 cross(const Vec3& a, const Vec3& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
inline float length(const Vec3& a) { return std::sqrt(dot(a, a)); }
// Zero stays zero.
inline Vec3 normalized(const Vec3& a) { return a * (1 / std::max(length(a), 1e-20F)); }
inline Vec3 between(const Vec3& a, const Vec3& b, float share) { return a + (b - a) * share; }

struct Segment {
  Vec3 head, tail;

  Vec3 direction() const { return normalized(tail - head); }
  // Where the point lies along the line: 0 at the head and 1 at the tail.
  float along(const Vec3& point) const {
    return dot(point - head, tail - head) / std::max(dot(tail - head, tail - head), 1e-12F);
  }
  float distance(const Vec3& point) const {
    return length(point - between(head, tail, std::clamp(along(point), 0.F, 1.F)));
  }
};

struct Bounds {
  Vec3 low = {infinity, infinity, infinity}, high = {-infinity, -infinity, -infinity};

  void add(const Vec3& p) {
    low = {std::min(low.x, p.x), std::min(low.y, p.y), std::min(low.z, p.z)};
    high = {std::max(high.x, p.x), std::max(high.y, p.y), std::max(high.z, p.z)};
  }
  Vec3 centre() const { return between(low, high, 0.5F); }
  Vec3 extent() const { return high - low; }
};

// By its columns: where each axis goes.
struct Matrix {
  Vec3 x = {1, 0, 0}, y = {0, 1, 0}, z = {0, 0, 1};

  Vec3 operator*(const Vec3& v) const { return x * v.x + y * v.y + z * v.z; }
  Matrix operator*(const Matrix& m) const { return {*this * m.x, *this * m.y, *this * m.z}; }
};

Matrix matrix_of(const auto& linear_map) {
  return {linear_map(Vec3{1, 0, 0}), linear_map(Vec3{0, 1, 0}), linear_map(Vec3{0, 0, 1})};
}

inline constexpr float degree = std::numbers::pi_v<float> / 180;

// Anticlockwise, seen from the tip of the unit axis.
inline Matrix rotation(const Vec3& axis, float degrees) {
  const float c = std::cos(degrees * degree), s = std::sin(degrees * degree);
  return matrix_of([&](const Vec3& v) { return v * c + cross(axis, v) * s + axis * (dot(axis, v) * (1 - c)); });
}

// About x, then z, then y, by those angles in degrees.
inline Matrix rotation(const Vec3& angles) {
  return rotation({0, 1, 0}, angles.y) * rotation({0, 0, 1}, angles.z) * rotation({1, 0, 0}, angles.x);
}

// The smallest rotation that takes one unit vector to another.
inline Matrix rotation_onto(const Vec3& from, const Vec3& to) {
  const Vec3 axis = cross(from, to);
  return rotation(normalized(axis), std::atan2(length(axis), dot(from, to)) / degree);
}

}  // namespace tacit::synthetic
