// Dijkstra's algorithm on a graph with extra nodes on every edge is close to exact, but too slow to run from every
// vertex to the end. So it only links each landmark to its nearest few dozen, and longer paths are chains of those.
#include "data/pairs/synthetic/geodesics.h"

#include <numeric>
#include <queue>
#include <unordered_map>

#include "data/parallel.h"

namespace tacit::synthetic {
namespace {

constexpr int nodes_per_edge = 3, links_per_landmark = 48;
constexpr float steps_per_unit = 3000;
constexpr int16_t unreached = INT16_MAX / 2;  // Two of them may be added.

// The vertices, and then the extra nodes. All nodes of a triangle are linked.
struct SurfaceGraph {
  explicit SurfaceGraph(const Mesh& mesh) : places(mesh.vertices), triangles_at(places.size()) {
    std::unordered_map<int64_t, int32_t> first_on_edge;
    for (const Triangle& triangle : mesh.triangles) {
      auto node = nodes_of.emplace_back().begin();
      for (int corner = 0; corner < 3; ++corner) {
        *node++ = triangle[corner];
        const auto [a, b] = std::minmax(triangle[corner], triangle[(corner + 1) % 3]);
        const auto [edge, added] = first_on_edge.try_emplace(int64_t{a} << 32 | b, places.size());
        for (int i = 0; i < nodes_per_edge; ++i) {
          if (added) places.push_back(between(places[a], places[b], static_cast<float>(i + 1) / (nodes_per_edge + 1)));
          *node++ = edge->second + i;
        }
      }
      triangles_at.resize(places.size());
      for (const int32_t n : nodes_of.back()) triangles_at[n].push_back(static_cast<int32_t>(nodes_of.size() - 1));
    }
  }

  std::vector<Vec3> places;
  std::vector<std::vector<int32_t>> triangles_at;
  std::vector<std::array<int32_t, 3 + 3 * nodes_per_edge>> nodes_of;
};

// Lowers `distances` outwards from `start`, nearest first, for as long as `settled(node)` returns true.
// Adds the nodes that it lowered to `touched`.
void spread(const SurfaceGraph& graph, int32_t start, std::vector<float>& distances, std::vector<int32_t>& touched,
            const auto& settled) {
  using Entry = std::pair<float, int32_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  const auto reach = [&](int32_t node, float distance) {
    if (distance >= distances[node]) return;
    distances[node] = distance;
    touched.push_back(node);
    queue.emplace(distance, node);
  };
  reach(start, 0);
  while (!queue.empty()) {
    const auto [distance, node] = queue.top();
    queue.pop();
    if (distance > distances[node]) continue;
    if (!settled(node)) return;
    for (const int32_t triangle : graph.triangles_at[node]) {
      for (const int32_t next : graph.nodes_of[triangle]) {
        if (distances[next] > distance) reach(next, distance + length(graph.places[next] - graph.places[node]));
      }
    }
  }
}

struct Landmarks {
  std::vector<int32_t> vertices;
  std::vector<int32_t> nearest;  // For each vertex, and how far that is.
  std::vector<float> distances;
};

// In a large mesh, each is the vertex farthest from those before it.
Landmarks choose_landmarks(const SurfaceGraph& graph, int32_t vertex_count, int most) {
  Landmarks landmarks{{}, std::vector<int32_t>(vertex_count), std::vector<float>(graph.places.size())};
  if (vertex_count <= most) {
    std::iota(landmarks.nearest.begin(), landmarks.nearest.end(), 0);
    landmarks.vertices = landmarks.nearest;
    return landmarks;
  }
  std::ranges::fill(landmarks.distances, infinity);
  const std::span of_vertices = std::span(landmarks.distances).first(vertex_count);
  std::vector<int32_t> touched;
  for (int32_t landmark = 0; landmark < most; ++landmark, touched.clear()) {
    landmarks.vertices.push_back(static_cast<int32_t>(std::ranges::max_element(of_vertices) - of_vertices.begin()));
    spread(graph, landmarks.vertices.back(), landmarks.distances, touched, [&](int32_t node) {
      if (node < vertex_count) landmarks.nearest[node] = landmark;
      return true;
    });
  }
  return landmarks;
}

struct Link {
  int32_t to;
  int16_t steps;
  auto operator<=>(const Link&) const = default;
};
using Links = std::vector<std::vector<Link>>;

Link link_to(int32_t landmark, float distance) {
  return {landmark, static_cast<int16_t>(std::min<float>(unreached, std::round(distance * steps_per_unit)))};
}

Links link_landmarks(const Mesh& mesh, const SurfaceGraph& graph, const Landmarks& landmarks, int threads) {
  struct Search {
    std::vector<float> distances;
    std::vector<int32_t> touched;
  };
  Links nearby(landmarks.vertices.size());
  visit_in_parallel<Search>(std::ssize(nearby), threads, [&](Search& search, int64_t from) {
    search.distances.resize(graph.places.size(), infinity);
    spread(graph, landmarks.vertices[from], search.distances, search.touched, [&](int32_t node) {
      if (node < std::ssize(mesh.vertices) && landmarks.vertices[landmarks.nearest[node]] == node) {
        nearby[from].push_back(link_to(landmarks.nearest[node], search.distances[node]));
      }
      return std::ssize(nearby[from]) <= links_per_landmark;
    });
    for (const int32_t node : search.touched) search.distances[node] = infinity;
    search.touched.clear();
    return true;
  });

  Links links(nearby.size());
  const auto link_both_ways = [&](int32_t from, const Link& link) {
    if (from == link.to) return;
    links[from].push_back(link);
    links[link.to].push_back({from, link.steps});
  };
  for (int32_t from = 0; from < std::ssize(nearby); ++from) {
    for (const Link& link : nearby[from]) link_both_ways(from, link);
  }
  // The nearest of a dense cluster may all lie within it. The mesh's edges keep it connected to the rest.
  for (const Triangle& triangle : mesh.triangles) {
    for (int corner = 0; corner < 3; ++corner) {
      const int32_t a = triangle[corner], b = triangle[(corner + 1) % 3];
      const float way = landmarks.distances[a] + length(mesh.vertices[a] - mesh.vertices[b]) + landmarks.distances[b];
      link_both_ways(landmarks.nearest[a], link_to(landmarks.nearest[b], way));
    }
  }
  for (std::vector<Link>& some : links) {
    std::ranges::sort(some);
    some.erase(std::ranges::unique(some, {}, &Link::to).begin(), some.end());
  }
  return links;
}

// The distances from a run of landmarks are found together, as the lanes of vectors.
constexpr int lane_count = 32;
using Lanes = std::array<int16_t, lane_count>;

// Orders landmarks so that each run lies close together. Its distances then spread as one front, and settle sooner.
void cluster(std::span<int32_t> order, const auto& place_of) {
  if (order.size() <= lane_count) return;
  Bounds bounds;
  for (const int32_t landmark : order) bounds.add(place_of(landmark));
  const Vec3 extent = bounds.extent();
  const float Vec3::*axis = std::ranges::max({&Vec3::x, &Vec3::y, &Vec3::z}, {}, [&](auto a) { return extent.*a; });
  const size_t half = (order.size() / lane_count + 1) / 2 * lane_count;
  std::ranges::sort(order, {}, [&](int32_t landmark) { return place_of(landmark).*axis; });
  cluster(order.first(half), place_of);
  cluster(order.subspan(half), place_of);
}

// Bellman and Ford's method: relaxes links until nothing changes.
std::vector<Lanes> distances_from_run(const Links& links, std::span<const int32_t> run) {
  Lanes far;
  far.fill(unreached);
  std::vector<Lanes> distances(links.size(), far);
  std::vector<uint8_t> stale(links.size());
  std::queue<int32_t> queue;
  const auto changed = [&](int64_t landmark) {
    for (const Link& link : links[landmark]) {
      if (!stale[link.to]) queue.push(link.to);
      stale[link.to] = 1;
    }
  };
  for (size_t lane = 0; lane < run.size(); ++lane) {
    distances[run[lane]][lane] = 0;
    changed(run[lane]);
  }
  for (; !queue.empty(); queue.pop()) {
    const int32_t landmark = queue.front();
    stale[landmark] = 0;
    Lanes best = distances[landmark];
    for (const Link& link : links[landmark]) {
      const Lanes& via = distances[link.to];
      for (int i = 0; i < lane_count; ++i) best[i] = std::min(best[i], static_cast<int16_t>(via[i] + link.steps));
    }
    if (best == distances[landmark]) continue;
    distances[landmark] = best;
    changed(landmark);
  }
  return distances;
}

}  // namespace

GeodesicTable::GeodesicTable(const Mesh& mesh, int threads, int most_landmarks) {
  const SurfaceGraph graph(mesh);
  const Landmarks landmarks = choose_landmarks(graph, static_cast<int32_t>(mesh.vertices.size()), most_landmarks);
  const Links links = link_landmarks(mesh, graph, landmarks, threads);
  landmark_of_ = landmarks.nearest;
  count_ = std::ssize(links);
  table_.resize(count_ * count_);
  std::vector<int32_t> order(count_);
  std::iota(order.begin(), order.end(), 0);
  cluster(order, [&](int32_t landmark) { return mesh.vertices[landmarks.vertices[landmark]]; });
  visit_in_parallel<std::nullptr_t>((count_ + lane_count - 1) / lane_count, threads, [&](std::nullptr_t&, int64_t n) {
    const std::span run(&order[n * lane_count], std::min<size_t>(lane_count, count_ - n * lane_count));
    const std::vector<Lanes> distances = distances_from_run(links, run);
    for (size_t lane = 0; lane < run.size(); ++lane) {
      for (int64_t i = 0; i < count_; ++i) table_[run[lane] * count_ + i] = distances[i][lane];
    }
    return true;
  });
}

GeodesicTable::Place GeodesicTable::place(const Mesh& mesh, const SurfacePoint& point) const {
  const auto& [a, b, c] = mesh.triangles[point.triangle];
  return {{landmark_of_[a], landmark_of_[b], landmark_of_[c]}, point.weights};
}

void GeodesicTable::distances(const Place& from, std::span<const Place> to, std::span<float> out) const {
  const auto row = [&](int corner) { return &table_[from.landmarks[corner] * count_]; };
  const int16_t *a = row(0), *b = row(1), *c = row(2);
  for (size_t i = 0; i < to.size(); ++i) {
    float steps = 0;
    for (int corner = 0; corner < 3; ++corner) {
      const int32_t j = to[i].landmarks[corner];
      steps += to[i].weights[corner] * (from.weights[0] * a[j] + from.weights[1] * b[j] + from.weights[2] * c[j]);
    }
    out[i] = std::max(steps * (1 / steps_per_unit), 1e-6F);
  }
}

}  // namespace tacit::synthetic
