// Declares the imports and globals that the build provides, for editors and the type checker.

declare module "weir:interceptor/host@1.0.0" {
  const host: {
    log(level: string, message: string): void;
    count(name: string, amount: bigint): void;
    now(): bigint;
    timeZone(): string;
    utcOffset(zone: string, epochSeconds: bigint): number | null;
    random(): bigint;
    agentInfo(key: string): string | null;
    readData(name: string): Uint8Array | null;
  };
  export default host;
}

declare var console: Record<"debug" | "log" | "info" | "warn" | "error", (...parts: unknown[]) => void>;
