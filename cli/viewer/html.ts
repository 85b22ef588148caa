import { PAGE_SCRIPT, PAGE_STYLE } from "./bundle.generated.ts";
import type { ViewerData } from "./data.ts";

const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/** The whole viewer as one file. The user's text is only in the JSON, where no `<` is left to end the element. */
export const htmlText = (data: ViewerData): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<link rel="icon" href="data:,">
<title>tracefuse</title>
<style>${PAGE_STYLE}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">${JSON.stringify(data).replaceAll("<", "\\u003c")}</script>
<script>${PAGE_SCRIPT}</script>
</body>
</html>
`;
