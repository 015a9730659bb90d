#pragma once

#include <string_view>

namespace tacit {

inline constexpr std::string_view report_style = R"css(
:root { color-scheme: light dark; --page: #f5f5f2; --card: #fff; --ink: #1c2024; --faint: #60676f; --rule: #e2e3e0;
  --accent: #2f6bd8; --good: #1a7f4b; --bad: #c4381f }
@media (prefers-color-scheme: dark) {
  :root { --page: #131517; --card: #1c1f23; --ink: #e8eaed; --faint: #9aa2ab; --rule: #30353b;
    --accent: #74a5ff; --good: #56c98c; --bad: #ff8670 }
}
* { box-sizing: border-box; margin: 0; min-width: 0 }
body { max-width: 1160px; margin: auto; padding: 28px clamp(12px, 3vw, 28px) 56px; background: var(--page);
  color: var(--ink); font: 15px/1.5 Inter, system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 26px; line-height: 1.25; letter-spacing: -.02em }
h2 { font-size: 18px; letter-spacing: -.01em }
section { margin-top: 28px }
.lead { margin: 2px 0 12px; color: var(--faint); font-size: 14px }
.card { padding: 14px; border: 1px solid var(--rule); border-radius: 10px; background: var(--card) }
.halves, .charts, .tiles { display: grid; gap: 12px }
.halves { grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)) }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(260px, 100%), 1fr)) }
svg, img { display: block; width: 100% }

.verdict { margin-top: 16px; padding: 16px 20px; border-left: 5px solid var(--tone, var(--faint)) }
.verdict h2 { color: var(--tone) }
.good { --tone: var(--good) } .bad { --tone: var(--bad) }
.note, .footnote { margin-top: 12px; color: var(--faint) }
.footnote { font-size: 13px }
.tiles { margin-top: 12px; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.tiles b { display: block; font-size: 26px; line-height: 1.3; font-weight: 600 }
.tiles span { color: var(--faint); font-size: 13px }

.charts figcaption { display: flex; justify-content: space-between; gap: 8px; margin-bottom: 6px; font-size: 13px }
.charts b { flex: none; font-weight: 600 }
text { fill: var(--faint); font-size: 13px; text-anchor: middle }
.end { text-anchor: end }
.grid { stroke: var(--rule) }
.band { fill: var(--accent); opacity: .18 }
.line { fill: none; stroke: var(--accent); stroke-width: 1.8; stroke-linejoin: round }
.last { fill: var(--accent) }
.chance { stroke: var(--bad); stroke-width: 1.3; stroke-dasharray: 5 4 }

.dots circle { fill: var(--c); opacity: .85 }
.legend { display: flex; flex-wrap: wrap; justify-content: center; gap: 0 14px; padding: 6px 0 0; font-size: 13px }
.legend li { display: flex; align-items: center; gap: 5px; max-width: 20em }
.legend i { flex: none; width: 10px; height: 10px; border-radius: 50%; background: var(--c) }
.c0 { --c: #3b7ddd } .c1 { --c: #f08c1c } .c2 { --c: #2ba562 } .c3 { --c: #e0453e } .c4 { --c: #9668d8 }
.c5 { --c: #9c6b4a } .c6 { --c: #ee7fc4 } .c7 { --c: #1fbccb } .c8 { --c: #c9bd1e } .c9 { --c: #5a6f88 }
.c10 { --c: #9ad46a } .c11 { --c: #b0246e } .cx { --c: #8888 }
.ch { --c: hsl(var(--hue, 200) 55% 55% / 45%) }
.mosaic { display: grid; grid-template: repeat(var(--side), 1fr) / repeat(var(--side), 1fr); gap: 1px }
.mosaic img { aspect-ratio: 1; border-radius: 2px }

.card.halves { column-gap: 32px }
.row { display: grid; grid-template-columns: repeat(8, 1fr); gap: 4px; color: var(--faint);
  font-size: min(11px, 2.4vw) }
.row img { aspect-ratio: 1; object-fit: contain; border-radius: 4px }
.row figure:first-child { color: var(--ink); font-weight: 600 }
.row figure:first-child img { outline: 2px solid var(--accent) }
.row figcaption { margin-top: 3px; line-height: 1.25; text-align: center }
.row figcaption, .legend span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }

.name { display: flex; white-space: pre }
.name span { overflow: hidden; text-overflow: ellipsis }
.wide { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 13px }
th { color: var(--faint); font-weight: 400; text-align: left }
.n, .bars b, .bars small { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.rungs :is(th, td), .mistakes :is(th, td) { padding: 5px 10px; border-bottom: 1px solid var(--rule) }
.rungs { min-width: 600px; font-size: 14px }
.rungs span { color: var(--faint); font-size: 13px }
.rungs b, .bars b, .doubts b { font-weight: 600 }
.kept { background: color-mix(in srgb, var(--good) 12%, transparent) }

.bars { columns: 320px; column-gap: 32px; padding: 0; font-size: 13px }
.bars li { display: grid; grid-template-columns: 5fr 2fr 2.9em 6.5em; align-items: center; gap: 8px; padding: 2px 0 }
.bars i { height: 8px; border-radius: 4px;
  background: linear-gradient(90deg, var(--accent) var(--share), var(--rule) 0) }
.bars small { color: var(--faint) }
.confusion { display: flex; flex-wrap: wrap; gap: 12px }
.confusion > * { flex: 1 1 340px }
.confusion > .wide { flex: 2 1 620px }
.mistakes { table-layout: fixed }
.mistakes .n { width: 8em }
.matrix { width: auto; margin: auto; font-size: 12px; overflow-wrap: normal }
.matrix td { min-width: 2.1em; height: 2.1em; padding: 0 3px; border: 1px solid var(--rule); text-align: center;
  background: color-mix(in srgb, var(--tone, transparent) var(--share, 0%), transparent) }
.matrix:not(:has(tr > :nth-child(13))) td { min-width: 3.6em; height: 2.9em }
.right { --tone: var(--accent) } .wrong { --tone: var(--bad) }
.matrix .name { max-inline-size: 11em; margin-inline-start: auto; padding-inline: 6px; justify-content: end }
.matrix tr:first-child th { vertical-align: bottom }
.matrix tr:first-child .name { margin: auto; writing-mode: vertical-rl; rotate: 180deg; justify-content: start }

.doubts { display: grid; grid-template-columns: repeat(auto-fill, minmax(122px, 1fr)); gap: 14px 12px; font-size: 12px;
  line-height: 1.35 }
.doubts img { aspect-ratio: 1; margin-bottom: 4px; border-radius: 4px }
.doubts div { display: flex; justify-content: space-between; gap: 6px }
.doubts b { flex: none }
.doubts figcaption > * { color: var(--faint) } .doubts figcaption > div { color: var(--ink) }
.doubts code { font-size: 11px; user-select: all }

h3 { margin-bottom: 8px; font-size: 14px } h3 span { color: var(--faint); font-weight: 400 }
.groups { display: flex; flex-wrap: wrap; gap: 12px }
.shelf { display: flex; flex-wrap: wrap; gap: 12px 8px; font-size: 12px; line-height: 1.35 }
.shelf figure { width: min(126px, 40vw) }
.shelf img, .unseen { aspect-ratio: 1; margin-bottom: 4px; object-fit: contain; border-radius: 4px;
  background: var(--page); outline: 2px solid var(--tone, transparent) }
.unseen { display: grid; place-content: center; color: var(--faint) }
.shelf figcaption > * { display: block; color: var(--faint) }
.shelf b { color: var(--tone, var(--ink)); font-weight: 600 }
.shelf code { max-height: 5.4em; overflow-y: auto; font-size: 10px; white-space: pre-wrap; user-select: all }
.asked { --tone: var(--accent) }

dl { columns: 300px; column-gap: 32px; font-size: 13px }
dl div { display: flex; justify-content: space-between; gap: 16px; padding: 3px 0; break-inside: avoid;
  border-bottom: 1px solid var(--rule) }
dt { flex: none; color: var(--faint) }
)css";

}  // namespace tacit
