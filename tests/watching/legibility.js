// Evaluates to what is wrong with the page that is open: sideways scrolling, and text with too little contrast.
(() => {
  /** The relative luminance of WCAG. @param {string} colour As in `rgb(1, 2, 3)`. */
  function luminance(colour) {
    const parts = (colour.match(/[\d.]+/g) ?? []).map((part) => Number(part) / 255);
    const [red, green, blue] = parts.map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }

  /** @param {Element} element @returns {string} */
  function background(element) {
    const colour = getComputedStyle(element).backgroundColor;
    return colour.startsWith("rgba") && element.parentElement ? background(element.parentElement) : colour;
  }

  /** @param {Element} element */
  function isFaint(element) {
    const [one, other] = [getComputedStyle(element).color, background(element)].map((it) => luminance(it) + 0.05);
    return Math.max(one / other, other / one) < 4.5;
  }

  /** @param {Element} element */
  const hasText = (element) => [...element.childNodes].some((it) => it instanceof Text && it.data.trim());

  const faint = [...document.body.querySelectorAll("*")].filter((it) => hasText(it) && isFaint(it));
  const { scrollWidth, clientWidth } = document.documentElement;
  return [...faint.map((it) => `faint: ${it.textContent}`), ...(scrollWidth > clientWidth ? ["too wide"] : [])];
})();
