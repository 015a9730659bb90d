#include "commands/report/tsne.h"

#include <algorithm>
#include <cmath>

#include "engine/random.h"

namespace tacit {
namespace {

constexpr int rounds = 500, early_rounds = 150;  // In the early ones attraction is exaggerated, so that clusters form.

struct Link {
  int64_t from, to;
  float weight;  // All links' sum to 1.
};

// A Gaussian in the distance, whose width makes its perplexity a third of the neighbours.
std::vector<double> affinities(const std::vector<Neighbour>& neighbours) {
  const double wanted = std::log(std::max(static_cast<double>(neighbours.size()) / 3, 1.5));
  std::vector<double> weights(neighbours.size());
  double log_sharpness = 8;
  for (int halvings = 0; halvings < 20; ++halvings) {
    double sum = 0, entropy = 0;
    for (size_t j = 0; j < weights.size(); ++j) {
      sum += weights[j] = std::exp(std::exp(log_sharpness) * (neighbours[j].similarity - neighbours[0].similarity));
    }
    for (double& weight : weights) {
      weight /= sum;
      if (weight > 0) entropy -= weight * std::log(weight);
    }
    log_sharpness += std::ldexp(entropy > wanted ? 6 : -6, -halvings);
  }
  return weights;
}

// The gradient of the KL divergence, but for a factor of 4.
std::vector<Place> gradient_at(const std::vector<Place>& places, const std::vector<Link>& links, float exaggeration) {
  std::vector<Place> gradient(places.size());
  double total = 0;
  for (size_t i = 0; i < places.size(); ++i) {
    const auto [x, y] = places[i];
    float sum = 0, push_x = 0, push_y = 0;
    for (size_t j = 0; j < i; ++j) {
      const float dx = x - places[j][0], dy = y - places[j][1], q = 1 / (1 + dx * dx + dy * dy);
      sum += q;
      push_x += q * q * dx;
      push_y += q * q * dy;
      gradient[j][0] += q * q * dx;
      gradient[j][1] += q * q * dy;
    }
    gradient[i] = {-push_x, -push_y};
    total += 2 * sum;
  }
  for (Place& g : gradient) g = {static_cast<float>(g[0] / total), static_cast<float>(g[1] / total)};
  for (const auto& [i, j, weight] : links) {
    const float dx = places[i][0] - places[j][0], dy = places[i][1] - places[j][1];
    const float pull = exaggeration * weight / 2 / (1 + dx * dx + dy * dy);
    gradient[i] = {gradient[i][0] + pull * dx, gradient[i][1] + pull * dy};
    gradient[j] = {gradient[j][0] - pull * dx, gradient[j][1] - pull * dy};
  }
  return gradient;
}

void fill_unit_square(std::vector<Place>& places) {
  for (const int axis : {0, 1}) {
    const auto [low, high] = std::ranges::minmax(places, {}, [&](const Place& place) { return place[axis]; });
    const float extent = high[axis] - low[axis];
    for (Place& place : places) place[axis] = extent > 0 ? (place[axis] - low[axis]) / extent : 0.5F;
  }
}

}  // namespace

int64_t tsne_neighbours(int64_t points) { return std::min(std::clamp<int64_t>(points / 2, 8, 60), points - 1); }

std::vector<Place> tsne(const std::vector<std::vector<Neighbour>>& neighbours) {
  const int64_t count = std::ssize(neighbours);
  std::vector<Link> links;
  std::vector<Place> places;
  for (int64_t i = 0; i < count; ++i) {
    const std::vector<double> weights = affinities(neighbours[i]);
    for (size_t j = 0; j < weights.size(); ++j) {
      links.push_back({i, neighbours[i][j].index, static_cast<float>(weights[j] / static_cast<double>(count))});
    }
    Random random(0, "t-SNE start", 0, i);
    places.push_back({1e-2F * random.normal(), 1e-2F * random.normal()});
  }
  if (count < 2) return std::vector<Place>(count, {0.5F, 0.5F});

  // The usual 12 would draw a small set into one point.
  const float early_exaggeration = std::clamp(static_cast<float>(count) / 100, 1.5F, 12.F);
  std::vector<Place> velocity(count);
  for (int round = 0; round < rounds; ++round) {
    const float exaggeration = round < early_rounds ? early_exaggeration : 1;
    const float rate = static_cast<float>(count) / exaggeration, momentum = round < early_rounds ? 0.5F : 0.8F;
    const std::vector<Place> gradient = gradient_at(places, links, exaggeration);
    for (int64_t i = 0; i < count; ++i) {
      for (const int axis : {0, 1}) {
        places[i][axis] += velocity[i][axis] = momentum * velocity[i][axis] - rate * gradient[i][axis];
      }
    }
  }
  fill_unit_square(places);
  return places;
}

}  // namespace tacit
