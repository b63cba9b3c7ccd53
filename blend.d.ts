/** An array in JavaScript's memory, in C order. A complex number takes two elements. */
export interface Result<T> {
  readonly data: T;
  readonly shape: number[];
  readonly dtype: string;
  /** For a picture. The canvas takes its size. */
  draw(canvas: HTMLCanvasElement | OffscreenCanvas): void;
}

/** An array that stays on the GPU until it is disposed of. */
export interface Resident<T> {
  readonly shape: number[];
  readonly dtype: string;
  read(): Promise<Result<T>>;
  draw(canvas: HTMLCanvasElement | OffscreenCanvas): void;
  dispose(): void;
}

export type Values<T> = T | Result<T> | Resident<T>;

export interface Exported {
  (
    a: Values<Float32Array> | TexImageSource /* float32[480, 640, 3] */,
    b: Values<Float32Array> | TexImageSource /* float32[480, 640, 3] */,
    weight: number,
  ): Promise<Result<Float32Array> /* float32[480, 640, 3] */>;
  /** The same call, with results that stay on the GPU. */
  resident(
    a: Values<Float32Array> | TexImageSource /* float32[480, 640, 3] */,
    b: Values<Float32Array> | TexImageSource /* float32[480, 640, 3] */,
    weight: number,
  ): Promise<Resident<Float32Array>>;
  readonly gl: WebGL2RenderingContext;
  /** Frees all that it holds, and its resident results. */
  dispose(): void;
}

export interface Options {
  /** The page's own context, whose state is put back after each use. */
  gl?: WebGL2RenderingContext;
  /** The `.bin` file or its address, if it isn't beside the module. */
  weights?: ArrayBuffer | URL | string;
}

export default function load(options?: Options): Promise<Exported>;
