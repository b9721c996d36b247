/** Frames, with the end exclusive. */
interface Span {
  start: number;
  end: number;
}

/** `attributes` is null where they are the class's own. `by` is "model", or who gave it. */
interface Label extends Span {
  name: string;
  attributes: string[] | null;
  by: string;
}

interface Edit {
  remove: Label[];
  add: Label[];
}

interface Change extends Edit {
  recording: string;
}

/** Frames that the page leads to. */
interface Stop extends Span {
  recording: string;
  name: string;
  score?: number;
}

interface Lane {
  name: string;
  channels: number[];
  low: number;
  high: number;
}

interface Figure {
  bones: [number, number][];
  sides: string[];
  size: number;
}

interface Recording {
  name: string;
  version: string;
  file: string;
  /** Whether that file is read in place of another. */
  revised: boolean;
  /** The frames after which the clock jumps. */
  gaps: number[];
  frames: number;
  rate: number | null;
  knots: [frames: number[], seconds: number[]];
  lanes: Lane[];
  labels: Label[];
  answers: Label[];
  steps: Label[];
  notes: string[];
  figure: Figure | null;
  video: boolean;
  offset: number;
}

interface Proposals {
  labels: Label[];
  doubts: number[];
}

interface Activity {
  name: string;
  attributes: string[] | null;
}

interface Listed {
  name: string;
  split: string;
  problem: string | null;
  progress: { person: number; model: number; answers: number } | null;
}

interface Status {
  recordings: Listed[];
  vocabulary: { classes: Activity[]; attributes: string[]; exclusive: string[][] };
  version: string;
  rounds: { workdir: string; accuracy: number[] }[];
  training: { running: boolean; failed: boolean; share: number; line: string };
}

/** A way to be led from stop to stop. Each action returns what takes it back. */
interface Lead {
  stops: Stop[];
  at: number;
  /** Whether the model's guesses are hidden, and for spot checks all labels too. */
  hides: "nothing" | "model" | "all";
  prompt(stop: Stop): string;
  name(stop: Stop, name: string): Promise<TakeBack> | TakeBack;
  accept?: { title: string; run(stop: Stop): Promise<TakeBack> | TakeBack };
  reject: { title: string; run(stop: Stop): Promise<TakeBack> | TakeBack };
  /** Further stops, when few are left. */
  more?(pending: Stop[]): Promise<Stop[]>;
}

type TakeBack = () => unknown;

interface Command {
  keys: string[];
  title: string;
  run(): unknown;
  /** The element that has its button, and the button's text. */
  button?: [place: string, text: string];
}
